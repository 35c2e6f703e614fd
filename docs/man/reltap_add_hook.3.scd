reltap_add_hook(3)

# NAME

reltap_add_hook, reltap_add_signature_hook, reltap_remove_hook - hook any imported function

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_add_hook(reltap_session *session,
                    const reltap_hook_options *options, reltap_hook **hook);
int reltap_add_signature_hook(reltap_session *session,
                              const reltap_signature_options *options,
                              reltap_hook **hook);
int reltap_remove_hook(reltap_hook *hook);
```

# DESCRIPTION

A hook takes the calls that objects loaded now or later make through their
relocations, and through pointers that *dlsym*(3) returns from then on. Hooks
stack, with the lowest _priority_ nearest the caller. _callers_, a glob, and
_accept_, a predicate, limit one to some objects. Exceptions, cancellation and
backtraces pass through. A hook that stands throughout a call sees it exactly
once, whatever other hooks come and go.

*reltap_add_hook*() adds a typed hook. Its _function_ has the hooked function's
parameters, of which _words_ are integers or pointers, then a pointer to a
_reltap_link_ and the caller's address. It passes the call on to _link->next_.

*reltap_add_signature_hook*() takes a _signature_ such as "ssize_t write(int,
ptr, size_t)". Its _before_ callback can change the arguments or skip the call,
and _after_ can change the result and errno. The first one loads libffi.

Both kinds take these _flags_, since ABI 1.1:

*RELTAP_HOOK_ALIASES*
	Also take the calls that libc's headers turn into other names, such as
	open64 and \_\_open_2 for open, and \_\_read_chk for read. The hook sees the
	plain function's arguments. A call that overflows its buffer still aborts.
	The fortified forms of printf and its kin are not taken.

*RELTAP_HOOK_OPTIONAL*
	Do not warn if no loaded object defines the name by the time that the hook is
	removed, or that its plugin exits. Without it the session's log gets one
	warning. Under *patch-audit run* only the command itself warns, and not the
	processes that it starts.

*reltap_remove_hook*() never waits for a hooked call. A thread may be inside a
typed hook long afterwards, so its object is kept loaded and its _data_ must stay
valid. A signature hook's callbacks have all returned.

All three take the loader's lock.

# RETURN VALUE

0 on success. On failure a negative errno, and *reltap_error*(3) names the cause.

# ERRORS

*-EINVAL*
	A missing option, an unknown flag, or a signature that cannot be read. The
	message has the column.

*-ENOTSUP*
	The call could not be passed on safely, as with setjmp, vfork and unknown
	variadic arguments.

*-ENOENT*
	libffi cannot be loaded, and a signature hook needs it.

*-EPERM*
	The sources are set to none.

*-ENOMEM*
	Memory or stubs have run out.

*-EDEADLK*
	Called inside a callback.

# CAVEATS

A hooked function's address is a stub's, not libc's. Comparing it with one that
was taken earlier, or passing it to *dladdr*(3), gives another answer.

# SEE ALSO

*reltap_open*(3), *reltap-plugin*(7), *patch-audit*(1)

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
_accept_, a predicate, limit one to some objects; a function can have 64 such hooks.
Exceptions, cancellation and
backtraces pass through. A hook that stands throughout a call sees it exactly
once, whatever other hooks come and go. The last leads to what that caller would have
reached.

With _next_ (ABI 1.2), *reltap_add_hook*() adds an exact hook. Its _function_ has
the hooked function's signature, whatever that is, and passes the call on, from
the same thread, through the variable that _next_ points at. The variable is set
before the hook can run, and stays usable after it is removed. It may be called
outside the hook too, if some object defined the function when the hook was added.

Without _next_ it adds a typed hook. Its _function_ has the hooked function's
parameters, then a pointer to a _reltap_link_ and the caller's address. It passes
the call on to _link->next_. _words_ counts the integer and pointer parameters.
On x86-64, count one more for a struct that is returned in memory, as one of over
16 bytes is: its address is a hidden first parameter.

*reltap_add_signature_hook*() takes a _signature_ such as "ssize_t write(int,
ptr, size_t)". Its _before_ callback can change the arguments or skip the call,
and _after_ can change the result and errno. The first one loads libffi. The types
are C's integers, bool, enum NAME, intN_t, size_t, off_t and their common kin;
float and double; ptr or any TYPE \*; and str for a pointer to text. Write a
variadic function in its longest form: "int open(str, int, mode_t)".

These are the _flags_, since ABI 1.1:

*RELTAP_HOOK_ALIASES*
	Also take the calls that libc's headers turn into other names, such as
	open64, \_\_open_2, \_\_read_chk, \_\_xstat and \_\_isoc99_sscanf. The hook sees
	the plain function's arguments. A call that overflows its buffer bypasses the
	hook, and aborts. The fortified forms of printf and its kin are not taken.

*RELTAP_HOOK_BLOCK_SIGNALS*
	Only for a signature hook (ABI 1.2): signals wait while a callback runs, so that
	no handler jumps out of it and a handler's own calls are heard.

*RELTAP_HOOK_OPTIONAL*
	Do not warn if no loaded object defines the name by the time that the hook is
	removed, or that its plugin exits. Without it the session's log gets one
	warning. Under *patch-audit run* only the command itself warns, and not the
	processes that it starts.

*reltap_remove_hook*() never waits for a hooked call. A thread may be inside a
typed or exact hook long afterwards, so its object is kept loaded and its _data_ must stay
valid. A signature hook's callbacks have all returned.

All three take the loader's lock.

# RETURN VALUE

0 on success. On failure a negative errno, and *reltap_error*(3) names the cause.

# ERRORS

*-EINVAL*
	A missing option, an unknown flag, or a signature that cannot be read. The
	message has the column.

*-ENOTSUP*
	A signature has "...", a struct by value, long double, or more than 16 words or
	8 reals; or the function returns twice or acts for its caller, as setjmp, vfork
	and dlopen do.

*-EEXIST*
	The variable in _next_ serves another hook.

*-ENOENT*
	libffi cannot be loaded, and a signature hook needs it.

*-EPERM*
	The sources are set to none.

*-ENOMEM*
	Memory or stubs have run out. Where code cannot be written there are 16,384 stubs:
	one for each hooked function, and one for each further hook on it.

*-EDEADLK*
	Called inside a callback.

# CAVEATS

A hooked function's address is a stub's, not libc's. Comparing it with one that
was taken earlier, or passing it to *dladdr*(3), gives another answer.

A hook's own call of its function comes back to it, unless it goes through _next_.
The loader's allocations bypass hooks, so one on malloc may use thread-local
variables.

A hook that runs after a typed or exact hook is given that hook as its caller.
After a signature hook it is given the real caller, unless the hooked function
jumps to another, as operator delete does to free.

One _next_ variable may have to lead to several places: when callers differ in
their symbol version, their alias, or the later hooks that chose them. The thread
then remembers which way each call came, and finds it again by the depth of its
stack. A hook that leaves its thread or its stack before passing the call on, as
a coroutine may, gets the first caller's way. Use a typed hook there.

A slot that another interposer has overwritten is taken back, as _displaced_ in
*reltap_get_statistics*(3) counts. With GOTCHA as a shared library, that happens before
gotcha_wrap returns. Otherwise it happens when a library is loaded, a hook changes or
coverage is asked for. Calls may have been missed until then, and coverage and the
bundled plugins' reports say so.

If the interposer's wrapper passes the call back to reltap,
hooks do not see it again, provided that it does so from its own object. Such a
call is known only by where it comes from. So for each call that a wrapper does not
pass back, hooks may miss one other call of that function that the wrapper's object
makes on that thread, from deeper in the stack and through a slot that the
interposer has left alone. No release is missed by that. A pointer
in an object's data is the program's to change, and is not taken back.

# EXAMPLES

```
#include <errno.h>
#include <reltap/reltap.h>
#include <string.h>
#include <unistd.h>

static void protect(reltap_call *call, void *data)
{
    if (strstr(call->arguments[0].p, "precious")) {
        call->skip = 1;
        call->result.i = -1;
        call->error = EPERM;
    }
}

int main(void)
{
    reltap_session *session;
    reltap_signature_options options = {
        .size = sizeof options, .signature = "int unlink(str path)", .before = protect};
    if (reltap_open(NULL, &session) < 0 || reltap_add_signature_hook(session, &options, NULL) < 0)
        return 1;
    int refused = unlink("precious.dat") == -1 && errno == EPERM;
    reltap_close(session);
    return !refused;
}
```

# SEE ALSO

*reltap_open*(3), *reltap-plugin*(7), *patch-audit*(1)

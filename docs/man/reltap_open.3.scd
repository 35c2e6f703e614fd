reltap_open(3)

# NAME

reltap_open, reltap_close, reltap_error, reltap_set_error, reltap_log, reltap_version, reltap_abi_version - sessions, errors and versions

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_open(const reltap_session_options *options,
                reltap_session **session);
int reltap_close(reltap_session *session);
const char *reltap_error(void);
int reltap_set_error(int error, const char *message);
void reltap_log(reltap_session *session, uint32_t level,
                const char *message);
const char *reltap_version(void);
uint32_t reltap_abi_version(void);
```

# DESCRIPTION

A session owns subscriptions, hooks, alignment requests, caches and plugins.
Sessions nest and repeat.

*reltap_open*() opens one and patches nothing. _options_ may be NULL. It can give
a _name_ for *patch-audit*(1) to show, the _sources_ to run, and a _log_
callback with its _log_level_.

*reltap_close*() ends all that the session owns, and returns once none of its
callbacks is running. Patches that no session needs are undone.

*reltap_error*() says why this thread's last failed call failed.
*reltap_set_error*() sets that message and returns _error_ as a negative errno,
for libraries built on reltap. Such a library writes to the session's log with
*reltap_log*() (ABI 1.1), though never from a release callback.

*reltap_version*() gives the release, and *reltap_abi_version*() the ABI's major
version times 65536 plus its minor.

Every struct starts with _size_. Zero the struct and set that to its sizeof.

## Copies inside a runtime

libreltap.a can go into a program or a shared library, but not into a program
that is linked with -static, which has no relocations to hook.

- It defines no global name that does not start with reltap\_, and your library
  does not export its functions. Keep *reltap_debug*(3) exported if *patch-audit
  pid* is to know the copy's patches: a program needs -rdynamic for that.
- It hooks the calls of the object that it is linked into, and keeps that loaded.
  Its own calls of libc pass the same relocations, so hooks and allocation events
  see some of them, and a signature hook on \_\_errno_location is refused.
- Each copy has its own sessions. Do not pass one to libreltap-transport or
  libreltap-uring, which use the installed libreltap.so.1.
- All copies share libreltap-shim.so.1. Where that file is neither beside the copy
  nor on the loader's path, it is loaded from memory, which needs /proc,
  *memfd_create*(2) and a free descriptor. Ship it if a sandbox denies those.

# RETURN VALUE

0 on success, or a negative errno.

# ERRORS

*-EINVAL*
	A NULL argument, a _size_ that was not set, or an option or variable that
	cannot be read.

*-E2BIG*
	A struct sets a field that this library does not have.

*-EDEADLK*
	*reltap_open*() or *reltap_close*() was called inside a callback.

# ENVIRONMENT

*RELTAP_SOURCES*
	auto, all, none, or a list of reloc, site and kernel.

*RELTAP_LOG*
	error, warning, info or debug: log to standard error.

*RELTAP_ALIGN*
	See *reltap_request_alignment*(3).

# SEE ALSO

*reltap_subscribe*(3), *reltap_add_hook*(3), *reltap_cache_open*(3),
*reltap_load_plugin*(3), *patch-audit*(1)

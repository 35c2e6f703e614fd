#include "base/error.h"

#include "base/jump_guard.h"
#include "base/thread.h"

#include <errno.h>
#include <reltap/session.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int fail_with(int code, const char *message)
{
    struct thread *self = thread_self();
    if (!self)
        return -code;
    size_t length = strlen(message);
    if (length >= sizeof self->error)
        length = sizeof self->error - 1;
    memmove(self->error, message, length);
    self->error[length] = '\0';
    return -code;
}

int fail(int code, const char *format, ...)
{
    char message[sizeof this_thread->error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return fail_with(code, message);
}

static int refuse(int code, const char *function, const char *why)
{
    char message[128];
    stpcpy(stpcpy(message, function), why); /* printf is not safe inside a release */
    return fail_with(code, message);
}

/* Each callback that is running has a guard. */
NOINLINE static bool is_still_in_callback(struct thread *self)
{
    if (!jump_guard_innermost())
        thread_end_lost_callbacks(self);
    return thread_in_callback(self);
}

int check_call(const void *handle, const char *function)
{
    struct thread *self = thread_self();
    if (!self)
        return -ENOMEM; /* which reltap_error explains, having no record either */
    if (thread_in_callback(self) && is_still_in_callback(self))
        return refuse(EDEADLK, function, " cannot be called from inside a callback");
    return handle ? 0 : refuse(EINVAL, function, ": the handle is NULL");
}

const char *reltap_error(void)
{
    const struct thread *self = thread_self();
    return self ? self->error : "no memory is left for this thread's record";
}

int reltap_set_error(int error, const char *message)
{
    int code = error < 0 ? -error : error;
    return fail_with(code ? code : EINVAL, message ? message : "no reason was given");
}

#include "base/error.h"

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
    size_t length = strnlen(message, sizeof self->error - 1);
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

int check_call(const void *handle, const char *function)
{
    const struct thread *self = thread_self();
    if (!self)
        return -ENOMEM; /* which reltap_error explains, having no record either */
    if (thread_in_callback(self))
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

/* No struct is this small or this large, so such a size was never set. */
static bool plausible(uint32_t size)
{
    return size >= 2 * sizeof size && size <= 4096;
}

int struct_read(void *ours, size_t our_size, const void *theirs, const char *type)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    uint32_t size = *(const uint32_t *)theirs;
    if (!plausible(size))
        return fail(EINVAL, "%s has size %u: set it to the struct's sizeof", type, size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return fail(E2BIG, "%s sets a field at offset %zu, which reltap %s does not have", type,
                        i, RELTAP_VERSION);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return 0;
}

int struct_write(void *theirs, const void *ours, size_t our_size)
{
    if (!theirs || !plausible(*(uint32_t *)theirs))
        return fail_with(EINVAL, "the struct to fill is NULL, or its size is not its sizeof");
    uint32_t size = *(uint32_t *)theirs < our_size ? *(uint32_t *)theirs : (uint32_t)our_size;
    memcpy(theirs, ours, size);
    *(uint32_t *)theirs = size;
    return 0;
}

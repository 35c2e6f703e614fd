#include "common/held.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Above the numbers that shells pick for themselves. */
enum { OUT_OF_THE_WAY = 300 };

static void hold_copy(struct held *held, int descriptor)
{
    *held = (struct held){.descriptor = -1};
    if (syscall(SYS_fstat, descriptor, &held->file) != 0)
        return;
    held->descriptor = (int)syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
    if (held->descriptor < 0)
        held->descriptor = (int)syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

void held_take(struct held *held, int descriptor)
{
    hold_copy(held, descriptor);
    if (descriptor >= 0)
        syscall(SYS_close, descriptor);
}

void held_take_stderr(struct held *held)
{
    hold_copy(held, STDERR_FILENO);
    held->standard = STDERR_FILENO;
}

static bool leads_to(int descriptor, const struct stat *file)
{
    struct stat now;
    return descriptor >= 0 && syscall(SYS_fstat, descriptor, &now) == 0 &&
           now.st_dev == file->st_dev && now.st_ino == file->st_ino;
}

void held_find_standard(struct held *held)
{
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (leads_to(descriptor, &held->file))
            held->standard = descriptor;
}

int held_get(const struct held *held)
{
    if (leads_to(held->descriptor, &held->file))
        return held->descriptor;
    return held->standard && leads_to(held->standard, &held->file) ? held->standard : -1;
}

void held_drop(struct held *held)
{
    if (leads_to(held->descriptor, &held->file))
        syscall(SYS_close, held->descriptor);
    held->descriptor = -1;
}

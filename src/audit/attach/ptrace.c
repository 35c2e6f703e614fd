#include "audit/attach/ptrace.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

size_t regset_read(pid_t thread, int type, void *to, size_t capacity)
{
    struct iovec vector = {to, capacity};
    return ptrace(PTRACE_GETREGSET, thread, (long)type, &vector) == 0 ? vector.iov_len : 0;
}

bool regset_write(pid_t thread, int type, const void *from, size_t size)
{
    return ptrace(PTRACE_SETREGSET, thread, (long)type, &(struct iovec){(void *)from, size}) == 0;
}

bool tracee_read(pid_t thread, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    return process_vm_readv(thread, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* Unlike process_vm_writev, a write to /proc makes the main thread's stack grow. */
bool tracee_write(pid_t thread, uint64_t address, const void *from, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", thread);
    int memory = open(path, O_WRONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    bool written = pwrite(memory, from, size, (off_t)address) == (ssize_t)size;
    close(memory);
    return written;
}

bool tracee_set_mask(pid_t thread, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, thread, sizeof mask, &mask) == 0;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

enum stop tracee_wait(pid_t thread, double deadline, int *signal)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int status = 0;
    pid_t found;
    *signal = 0;
    while ((found = waitpid(thread, &status, __WALL | WNOHANG)) == 0) {
        if (seconds_now() > deadline)
            return STOP_NONE;
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 50000000});
    }
    if (found < 0 || !WIFSTOPPED(status))
        return STOP_GONE;
    if (status >> 16 == PTRACE_EVENT_STOP)
        return STOP_HELD;
    if (WSTOPSIG(status) == (SIGTRAP | 0x80))
        return STOP_CALL;
    *signal = WSTOPSIG(status);
    return STOP_SIGNAL;
}

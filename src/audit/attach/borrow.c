#include "audit/attach/borrow.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/attach/moment.h"
#include "audit/attach/seccomp.h"

enum { PATIENCE_SECONDS = 4 };

/* What a stop would cost a thread, least first. */
enum cost {
    COST_NONE,        /* it sleeps in a call that goes on afterwards */
    COST_TIME,        /* it is running */
    COST_LONGER_WAIT, /* its call must be made again, and the timeout then starts again */
    COST_SHORT_COUNT  /* its call would return with part of its work done; it is never stopped */
};

struct search {
    struct target *target;
    struct unwinder *unwinder;
    struct thread *thread;
    size_t data_size;
    /* Sleepers that were found unsafe. Waking one again and again would keep it from timing out. */
    ARRAY(struct blocking_call) judged;
    const char *hazard; /* the latest */
    char *refusal;
    bool filters_judged;
};

/* The kernel writes this little to a pipe whole or not at all. */
static bool is_atomic_write(pid_t id, const struct blocking_call *call)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", id, (int)call->arguments[0]);
    return call->arguments[2] <= PIPE_BUF && stat(path, &file) == 0 && S_ISFIFO(file.st_mode);
}

static enum cost cost_of(pid_t id, const struct blocking_call *call)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case -1:
        return COST_TIME;
    case SYS_write:
        return is_atomic_write(id, call) ? COST_NONE : COST_SHORT_COUNT;
    case SYS_recvfrom:
        return arguments[3] & MSG_WAITALL ? COST_SHORT_COUNT : COST_NONE;
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL ? COST_SHORT_COUNT : COST_NONE;
    case SYS_io_getevents:
        return arguments[1] > 1 ? COST_SHORT_COUNT : COST_LONGER_WAIT;
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_recvmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_close:
        return COST_SHORT_COUNT;
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return (int)arguments[3] > 0 ? COST_LONGER_WAIT : COST_NONE;
    case SYS_rt_sigtimedwait:
        return arguments[2] ? COST_LONGER_WAIT : COST_NONE;
    case SYS_semtimedop:
        return arguments[3] ? COST_LONGER_WAIT : COST_NONE;
    default:
        return COST_NONE;
    }
}

static bool was_judged(const struct search *search, const struct blocking_call *call)
{
    EACH (judged, search->judged)
        if (!memcmp(judged, call, sizeof *call))
            return true;
    return false;
}

static char *explain_failed_stop(pid_t id, int error)
{
    if (error == ETIMEDOUT)
        return format_string("its thread %d is stuck in the kernel; try again later", id);
    struct thread_status status = thread_read_status(id);
    if (error == ESRCH || !status.state || strchr("ZX", status.state))
        return NULL;
    if (status.tracer)
        return format_string("process %d began to trace it; try again later", status.tracer);
    return format_string("cannot trace it: %s; a security policy restricts ptrace here",
                         strerror(error));
}

/* Returns whether the thread is now borrowed. */
static bool try_thread(struct search *search, pid_t id, const struct blocking_call *call)
{
    struct thread *thread = search->thread;
    int error = thread_stop(thread, id);
    if (error) {
        search->refusal = explain_failed_stop(id, error);
        return false;
    }
    if (!search->filters_judged && (search->refusal = seccomp_check_stopped(thread))) {
        thread_release(thread);
        return false;
    }
    search->filters_judged = true;
    const char *hazard = moment_hazard(search->target, search->unwinder, thread);
    if (cpu_has_shadow_stack(id))
        search->refusal = copy_string("it runs with a shadow stack, which forbids calls from "
                                      "outside; start it with 'patch-audit run' instead");
    else if (!hazard && thread_borrow(thread, search->target->sigreturn, search->data_size))
        return true;
    search->hazard = hazard ? hazard : search->hazard;
    if (hazard && call->number >= 0 && call->number == thread->call.number &&
        thread->interruption != CALL_UNTOUCHED)
        *APPEND(search->judged) = *call;
    thread_release(thread);
    return false;
}

static bool try_threads(struct search *search, const pid_list *ids, enum cost wanted)
{
    EACH (id, *ids) {
        struct thread_status status = thread_read_status(*id);
        if (status.ours || (status.state != 'R' && status.state != 'S'))
            continue;
        struct blocking_call call = thread_read_call(*id);
        enum cost cost = cost_of(*id, &call);
        if (cost == COST_SHORT_COUNT)
            search->hazard = "in a transfer that a stop would cut short";
        if (cost == wanted && !was_judged(search, &call) && try_thread(search, *id, &call))
            return true;
        if (search->refusal)
            break;
    }
    return false;
}

/* Searches with one view of the process's objects and stacks, which soon grows old. */
static bool search_briefly(struct search *search)
{
    const double span = 0.25, end = seconds_now() + span;
    bool found = false;
    search->unwinder = unwinder_open(search->target);
    while (!found && !search->refusal && !search->target->process.gone && seconds_now() < end) {
        pid_list ids = process_threads(search->target->process.pid);
        for (enum cost cost = COST_NONE; cost < COST_SHORT_COUNT && !found && !search->refusal;
             cost++)
            found = try_threads(search, &ids, cost);
        free(ids.items);
        if (!found)
            usleep(200);
    }
    unwinder_close(search->unwinder);
    return found;
}

char *borrow_some_thread(struct target *target, struct thread *thread, size_t data_size)
{
    struct search search = {
        .target = target, .thread = thread, .data_size = data_size, .hazard = "busy in the kernel"};
    pid_t pid = target->process.pid;
    double deadline = seconds_now() + PATIENCE_SECONDS;
    while (!search.refusal && !search_briefly(&search) && !search.refusal) {
        target_close(target);
        search.refusal = target_open(target, pid);
        if (!search.refusal && seconds_now() > deadline)
            search.refusal = format_string("no safe moment came in %d seconds: the last thread "
                                           "seen was %s; try again later",
                                           PATIENCE_SECONDS, search.hazard);
    }
    free(search.judged.items);
    return search.refusal;
}

/* Counts instructions by single-stepping, which needs no performance counters. */
#include "base/sys.h"
#include "bench.h"

#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Raised before and after the call. The tracer sees it, and it is ignored otherwise. */
#define MARK SIGWINCH

/* A load-exclusive loop never succeeds while it is stepped. Open MPI has them on aarch64. */
enum { MAX_STEPS = 10000 };

static int next_stop(pid_t thread)
{
    int status = 0;
    return waitpid(thread, &status, __WALL) == thread && WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static double steps_between_marks(pid_t thread)
{
    if (next_stop(thread) != MARK)
        return NAN;
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        if (ptrace(PTRACE_SINGLESTEP, thread, NULL, NULL) != 0)
            break;
        int signal = next_stop(thread);
        if (signal == MARK)
            return ptrace(PTRACE_CONT, thread, NULL, NULL) == 0 ? (double)steps : NAN;
        if (signal != SIGTRAP)
            break;
    }
    return NAN;
}

static _Noreturn void trace(pid_t thread, int socket)
{
    double steps = NAN;
    bool attached = ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0;
    if (write(socket, "", 1) == 1 && attached) {
        double overhead = steps_between_marks(thread);
        if (!isnan(overhead))
            steps = steps_between_marks(thread) - overhead;
    }
    /* Just exiting would leave a thread that was being stepped to die of SIGTRAP. */
    ptrace(PTRACE_DETACH, thread, NULL, NULL);
    _exit(write(socket, &steps, sizeof steps) != sizeof steps);
}

static void nothing(void *argument)
{
}

/* The volatile pointer and noinline keep both uses of it alike, instruction for instruction. */
__attribute__((noinline)) static void between_marks(void (*volatile call)(void *), void *argument)
{
    raise(MARK);
    call(argument);
    raise(MARK);
    __asm__ volatile(""); /* no tail call */
}

double bench_instructions(void (*call)(void *argument), void *argument)
{
    int ends[2];
    BENCH_REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    sigset_t mark;
    sigemptyset(&mark);
    sigaddset(&mark, MARK);
    pthread_sigmask(SIG_UNBLOCK, &mark, NULL); /* perf starts programs with it blocked */
    between_marks(nothing, NULL);              /* binds raise */
    prctl(PR_SET_PTRACER, getpid());
    pid_t thread = (pid_t)syscall(SYS_gettid);
    /* A fork that a monitor heard would empty its cache. */
    pid_t tracer = (pid_t)sys6(SYS_clone, SIGCHLD, 0, 0, 0, 0, 0);
    BENCH_REQUIRE(tracer >= 0);
    if (tracer == 0)
        trace(thread, ends[1]);
    close(ends[1]);
    char ready;
    BENCH_REQUIRE(read(ends[0], &ready, 1) == 1);
    between_marks(nothing, NULL);
    between_marks(call, argument);
    double steps;
    BENCH_REQUIRE(read(ends[0], &steps, sizeof steps) == sizeof steps);
    close(ends[0]);
    waitpid(tracer, NULL, 0);
    return steps;
}

#include "audit/attach/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/output/cli.h"
#include "audit/output/report.h"

/* patch-audit holds the other end of this pipe for as long as it wants the work done. */
static int lifeline = -1;

static int await_worker(pid_t worker, int held_end)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&wanted, endings[i]);
    }
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    int status = 0;
    while (waitpid(worker, &status, WNOHANG) == 0) {
        int signal = sigwaitinfo(&wanted, NULL);
        if (signal > 0 && signal != SIGCHLD && held_end >= 0) {
            close(held_end);
            held_end = -1;
        }
    }
    if (WIFSIGNALED(status))
        report_error("worker", "%s", strsignal(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_TROUBLE;
}

void worker_start(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    int ends[2];
    pid_t worker = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (worker < 0) {
        report_error("cannot start a worker", "%s", strerror(errno));
        _exit(EXIT_TROUBLE);
    }
    if (worker > 0)
        _exit(await_worker(worker, ends[1]));
    close(ends[1]);
    lifeline = ends[0];
    setsid();
    prctl(PR_SET_NAME, "reltap-worker");
}

bool worker_is_dismissed(double seconds)
{
    return poll(&(struct pollfd){.fd = lifeline}, 1, seconds > 0 ? (int)(seconds * 1000) + 1 : 0) >
           0;
}

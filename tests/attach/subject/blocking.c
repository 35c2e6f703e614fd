/* Blocking calls. Each is made once, and only SIGUSR1 may end it. */
#include "subject.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LONG_SECONDS = 1000, LONG_MS = LONG_SECONDS * 1000 };

static int sockets[2];

static long in_read(void)
{
    return read(sockets[0], &(char){0}, 1);
}

static long in_timed_recv(void)
{
    struct timeval limit = {.tv_sec = LONG_SECONDS};
    CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    return recv(sockets[0], &(char){0}, 1, 0);
}

static long in_pause(void)
{
    return pause();
}

static long in_poll(void)
{
    return poll(&(struct pollfd){.fd = sockets[0], .events = POLLIN}, 1, LONG_MS);
}

static long in_select(void)
{
    return select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = LONG_SECONDS});
}

static long in_epoll_wait(void)
{
    return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, LONG_MS);
}

/* The mask that the call puts aside must come back with it. */
static long with_own_mask(bool epoll)
{
    sigset_t none, mask;
    sigemptyset(&none);
    sigfillset(&mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    long result = epoll ? epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, &none)
                        : sigsuspend(&none);
    sigprocmask(SIG_SETMASK, NULL, &mask);
    CHECK(sigismember(&mask, SIGUSR1));
    return result;
}

static long in_epoll_pwait(void)
{
    return with_own_mask(true);
}

static long in_sigsuspend(void)
{
    return with_own_mask(false);
}

static long in_sigtimedwait(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = LONG_SECONDS});
}

static long in_semop(void)
{
    int set = semget(IPC_PRIVATE, 1, 0600);
    long result = semop(set, &(struct sembuf){.sem_op = -1}, 1);
    semctl(set, 0, IPC_RMID);
    return result;
}

static long in_futex(void)
{
    return syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0,
                   &(struct timespec){.tv_sec = LONG_SECONDS});
}

/* Prints for how many milliseconds the kernel says that it has slept. */
static long in_nanosleep(void)
{
    struct timespec left;
    long result = nanosleep(&(struct timespec){.tv_sec = LONG_SECONDS}, &left);
    dprintf(STDOUT_FILENO, "%ld\n", (LONG_SECONDS - left.tv_sec) * 1000 - left.tv_nsec / 1000000);
    return result;
}

static long in_large_write(void)
{
    static char bytes[16 << 20];
    CHECK(write(sockets[0], bytes, sizeof bytes) > 0);
    errno = EINTR;
    return -1;
}

bool block_in(const char *call)
{
    static const struct {
        const char *name;
        long (*make)(void);
    } calls[] = {{"read", in_read},
                 {"timed-recv", in_timed_recv},
                 {"pause", in_pause},
                 {"poll", in_poll},
                 {"select", in_select},
                 {"epoll_wait", in_epoll_wait},
                 {"epoll_pwait", in_epoll_pwait},
                 {"sigsuspend", in_sigsuspend},
                 {"sigtimedwait", in_sigtimedwait},
                 {"semop", in_semop},
                 {"futex", in_futex},
                 {"nanosleep", in_nanosleep},
                 {"large-write", in_large_write}};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (!strcmp(call, calls[i].name)) {
            say_ready();
            CHECK(calls[i].make() == -1 && errno == EINTR);
            CHECK(finished);
            return true;
        }
    }
    return false;
}

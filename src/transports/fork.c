#include "transports/fork.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transports/transport.h"

/* Also held from a socket's creation until it is listed. */
static struct fork_lock lock;
static struct private_socket *sockets;
static int cancel_state;

void lock_lists(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    if (!fork_lock_take(&lock)) /* a fork that runs no handler may have cut a change short */
        for (struct private_socket **link = &sockets; *link; link = &(*link)->next)
            (*link)->link = link;
    cancel_state = state;
}

void unlock_lists(void)
{
    int state = cancel_state;
    fork_lock_give(&lock);
    pthread_setcancelstate(state, NULL);
}

static void enter_child(void)
{
    for (; sockets; sockets = sockets->next) {
        close(sockets->fd);
        sockets->link = NULL;
    }
    unlock_lists();
}

static int watch_error;

/* libc forgets the handlers when this library is unloaded. */
static void install_handlers(void)
{
    watch_error = pthread_atfork(lock_lists, unlock_lists, enter_child);
}

int fork_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    errno = watch_error;
    return watch_error ? transport_errno("install fork handlers") : 0;
}

bool private_socket_open(struct private_socket *sock, const struct private_socket *listener)
{
    const int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
    lock_lists();
    int fd = keep_descriptor(listener ? accept4(listener->fd, NULL, NULL, flags)
                                      : socket(AF_UNIX, SOCK_SEQPACKET | flags, 0));
    if (fd >= 0) {
        *sock = (struct private_socket){.next = sockets, .link = &sockets, .fd = fd};
        if (sockets)
            sockets->link = &sock->next;
        sockets = sock;
    }
    unlock_lists();
    return fd >= 0;
}

void private_socket_close(struct private_socket *sock)
{
    lock_lists();
    if (sock->link) {
        close(sock->fd);
        *sock->link = sock->next;
        if (sock->next)
            sock->next->link = sock->link;
        sock->link = NULL;
    }
    unlock_lists();
}

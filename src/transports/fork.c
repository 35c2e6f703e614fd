#include "transports/fork.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transports/transport.h"

unsigned fork_generation;

/* Held across fork, and from a socket's creation until it is listed. Nothing under it blocks,
 * allocates or may be cancelled. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct private_socket *sockets;
static int cancel_state;

static void take_lock(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&lock);
    cancel_state = state;
}

static void drop_lock(void)
{
    int state = cancel_state;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(state, NULL);
}

static void enter_child(void)
{
    fork_generation++;
    for (; sockets; sockets = sockets->next) {
        close(sockets->fd);
        sockets->link = NULL;
    }
    drop_lock();
}

static int watch_error;

/* libc forgets the handlers when this library is unloaded. */
static void install_handlers(void)
{
    watch_error = pthread_atfork(take_lock, drop_lock, enter_child);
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
    take_lock();
    int fd = listener ? accept4(listener->fd, NULL, NULL, flags)
                      : socket(AF_UNIX, SOCK_SEQPACKET | flags, 0);
    if (fd >= 0) {
        *sock = (struct private_socket){.next = sockets, .link = &sockets, .fd = fd};
        if (sockets)
            sockets->link = &sock->next;
        sockets = sock;
    }
    drop_lock();
    return fd >= 0;
}

void private_socket_close(struct private_socket *sock)
{
    take_lock();
    if (sock->link) {
        close(sock->fd);
        *sock->link = sock->next;
        if (sock->next)
            sock->next->link = sock->link;
        sock->link = NULL;
    }
    drop_lock();
}

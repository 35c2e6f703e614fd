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

static void close_locked(struct private_socket *private)
{
    close(private->fd);
    *private->link = private->next;
    if (private->next)
    private->next->link = private->link;
    private->link = NULL;
}

static void enter_child(void)
{
    fork_generation++;
    while (sockets)
        close_locked(sockets);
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

bool private_socket_open(struct private_socket *private, const struct private_socket *listener)
{
    const int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
    take_lock();
    int fd = listener ? accept4(listener->fd, NULL, NULL, flags)
                      : socket(AF_UNIX, SOCK_SEQPACKET | flags, 0);
    if (fd >= 0) {
        *private = (struct private_socket){.next = sockets, .link = &sockets, .fd = fd};
        if (sockets)
            sockets->link = &private->next;
        sockets = private;
    }
    drop_lock();
    return fd >= 0;
}

void private_socket_close(struct private_socket *private)
{
    take_lock();
    if (private->link)
        close_locked(private);
    drop_lock();
}

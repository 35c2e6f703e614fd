#include "transports/shm/link.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "transports/transport.h"

/* One message: the sender's id, and one descriptor. */
struct hello {
    struct msghdr message;
    struct iovec vector;
    uint64_t id;
    alignas(max_align_t) char control[CMSG_SPACE(sizeof(int))];
};

static void hello_init(struct hello *hello)
{
    *hello = (struct hello){.vector = {&hello->id, sizeof hello->id}};
    hello->message = (struct msghdr){.msg_iov = &hello->vector,
                                     .msg_iovlen = 1,
                                     .msg_control = hello->control,
                                     .msg_controllen = CMSG_LEN(sizeof(int))};
}

static socklen_t name_of(uint64_t id, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "reltap-%016" PRIx64, id);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static bool is_own_user(const struct private_socket *socket, pid_t *pid)
{
    struct ucred other;
    socklen_t length = sizeof other;
    if (getsockopt(socket->fd, SOL_SOCKET, SO_PEERCRED, &other, &length) != 0)
        return false;
    *pid = other.pid;
    return other.uid == geteuid();
}

int link_listen(struct listener *listener, uint64_t id)
{
    struct sockaddr_un name;
    socklen_t length = name_of(id, &name);
    if (!private_socket_open(&listener->socket, NULL) ||
        bind(listener->socket.fd, (struct sockaddr *)&name, length) != 0 ||
        listen(listener->socket.fd, INT_MAX) != 0)
        return transport_errno("listen on a local socket");
    return 0;
}

static int greeting_failed(void)
{
    if (errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE)
        return transport_error(-ECONNRESET, "the peer is gone, or is on another machine or in "
                                            "another network namespace");
    return transport_errno("reach the peer's socket");
}

int link_greet(struct private_socket *socket, uint64_t from, uint64_t to, int segment_fd)
{
    struct sockaddr_un name;
    socklen_t length = name_of(to, &name);
    if (!private_socket_open(socket, NULL) ||
        connect(socket->fd, (struct sockaddr *)&name, length) != 0)
        return greeting_failed();
    pid_t pid;
    if (!is_own_user(socket, &pid))
        return transport_error(-EACCES, "the peer belongs to another user");

    struct hello hello;
    hello_init(&hello);
    hello.id = from;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&hello.message);
    rights->cmsg_len = CMSG_LEN(sizeof segment_fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &segment_fd, sizeof segment_fd);
    return sendmsg(socket->fd, &hello.message, MSG_NOSIGNAL) < 0 ? greeting_failed() : 0;
}

/* False if no hello will ever come. */
static bool hear_hello(struct arrival *arrival)
{
    struct hello hello;
    hello_init(&hello);
    ssize_t length = recvmsg(arrival->socket.fd, &hello.message, MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno == EAGAIN || errno == EINTR;
    arrival->greeted = length == sizeof hello.id;
    arrival->id = hello.id;
    arrival->error = hello.message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&hello.message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
        int fd;
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
        arrival->segment = segment_map(fd);
        arrival->error = errno;
        close(fd);
    }
    return arrival->greeted;
}

static int accept_all(struct listener *listener)
{
    /* Asking first, since accept fails at the limit on descriptors even if nobody is waiting. */
    struct pollfd waiting = {.fd = listener->socket.fd, .events = POLLIN};
    while (poll(&waiting, 1, 0) > 0) {
        struct arrival *arrival = calloc(1, sizeof *arrival);
        if (!arrival || !private_socket_open(&arrival->socket, &listener->socket)) {
            int error = errno;
            free(arrival);
            return error == EAGAIN || error == ECONNABORTED ? 0 : -error;
        }
        if (is_own_user(&arrival->socket, &arrival->pid)) {
            arrival->next = listener->arrivals;
            listener->arrivals = arrival;
        } else {
            link_free_arrival(arrival, true);
        }
    }
    return 0;
}

int link_claim(struct listener *listener, uint64_t id, struct arrival **claimed)
{
    int error = accept_all(listener);
    *claimed = NULL;
    for (struct arrival **link = &listener->arrivals, *arrival; (arrival = *link);) {
        if (!arrival->greeted && !hear_hello(arrival)) {
            *link = arrival->next;
            link_free_arrival(arrival, true);
        } else if (arrival->greeted && arrival->id == id) {
            *link = arrival->next;
            *claimed = arrival;
            return 0;
        } else {
            link = &arrival->next;
        }
    }
    return error;
}

bool link_hung_up(const struct private_socket *socket)
{
    struct pollfd state = {.fd = socket->fd};
    return poll(&state, 1, 0) > 0;
}

void link_free_arrival(struct arrival *arrival, bool mapped)
{
    if (!arrival)
        return;
    if (mapped)
        segment_unmap(arrival->segment);
    private_socket_close(&arrival->socket);
    free(arrival);
}

void link_stop_listening(struct listener *listener, bool mapped)
{
    private_socket_close(&listener->socket);
    while (listener->arrivals) {
        struct arrival *arrival = listener->arrivals;
        listener->arrivals = arrival->next;
        link_free_arrival(arrival, mapped);
    }
}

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

/* Connecting to a peer that came and went without a message succeeds, for this many of them. */
enum { REMEMBERED_MAX = 1024 };

/* One datagram: a word, any bytes, and room for one descriptor. */
struct note {
    struct msghdr message;
    struct iovec vectors[2];
    uint64_t word;
    alignas(max_align_t) char control[CMSG_SPACE(sizeof(int))];
};

static void note_init(struct note *note, void *bytes, size_t count)
{
    *note = (struct note){.vectors = {{&note->word, sizeof note->word}, {bytes, count}}};
    note->message = (struct msghdr){.msg_iov = note->vectors,
                                    .msg_iovlen = 2,
                                    .msg_control = note->control,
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

int link_connect(struct private_socket *socket, uint64_t to)
{
    struct sockaddr_un name;
    socklen_t length = name_of(to, &name);
    pid_t pid;
    if ((socket->link || private_socket_open(socket, NULL)) &&
        connect(socket->fd, (struct sockaddr *)&name, length) == 0)
        return is_own_user(socket, &pid)
                   ? 0
                   : transport_error(-EACCES, "the peer belongs to another user");
    if (errno == ECONNREFUSED)
        return transport_error(-ECONNRESET, "the peer is gone, or is on another machine or in "
                                            "another network namespace");
    return errno == EAGAIN ? -EAGAIN : transport_errno("reach the peer's socket");
}

int link_send(struct private_socket *socket, uint64_t word, const void *bytes, size_t count,
              int segment_fd)
{
    struct note note;
    note_init(&note, (void *)bytes, count);
    note.word = word;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&note.message);
    rights->cmsg_len = CMSG_LEN(sizeof segment_fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &segment_fd, sizeof segment_fd);
    if (segment_fd < 0)
        note.message.msg_controllen = 0;
    if (sendmsg(socket->fd, &note.message, MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == EPIPE ? -ECONNRESET : -errno;
}

static void add_part(struct arrival *arrival, uint64_t length, const void *bytes, uint64_t count)
{
    struct part *part = malloc(sizeof *part + count);
    if (!part) {
        arrival->error = ENOMEM;
        return;
    }
    *part = (struct part){.length = length, .count = count};
    memcpy(part->bytes, bytes, count);
    *(arrival->parts ? &arrival->last_part->next : &arrival->parts) = part;
    arrival->last_part = part;
}

void link_drop_part(struct arrival *arrival)
{
    struct part *part = arrival->parts;
    arrival->parts = part->next;
    free(part);
}

/* Returns whether the note came with a segment. */
static bool take_segment(struct arrival *arrival, struct note *note)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&note->message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
        int fd;
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
        if (!(arrival->segment = segment_map(fd)))
            arrival->error = errno;
        close(fd);
    } else if (note->message.msg_flags & MSG_CTRUNC) {
        arrival->error = EMFILE;
    }
    return arrival->segment || arrival->error;
}

bool link_hear(struct arrival *arrival)
{
    if (arrival->segment || arrival->error || !arrival->socket.link)
        return false;
    /* Without memory for a part, that part stays in the socket until there is some. */
    char *bytes = arrival->greeted ? malloc(SOCKET_PART_MAX) : NULL;
    if (arrival->greeted && !bytes)
        return false;
    struct note note;
    note_init(&note, bytes, bytes ? SOCKET_PART_MAX : 0);
    ssize_t size = recvmsg(arrival->socket.fd, &note.message, MSG_CMSG_CLOEXEC);
    bool is_segment = size > 0 && take_segment(arrival, &note);
    if (size > 0 && (size < (ssize_t)sizeof note.word || (note.message.msg_flags & MSG_TRUNC))) {
        arrival->error = EPROTO;
    } else if (size > 0 && !arrival->greeted) {
        arrival->greeted = true;
        arrival->id = note.word;
    } else if (size > 0 && !is_segment) {
        add_part(arrival, note.word, bytes, (uint64_t)size - sizeof note.word);
    }
    free(bytes);
    return size > 0;
}

/* Copies what a sender that is gone has left in a segment from which nothing was ever taken. */
static void copy_messages(struct arrival *arrival, const struct segment *segment)
{
    for (uint64_t n = 0, at = 0; n < BOX_COUNT && !arrival->error; n++) {
        const volatile struct box *box = &segment->boxes[n];
        uint64_t kind = box->kind, length = box->length, part = box->part;
        if (box->sequence != n + 1 || kind == BOX_OFFER)
            break;
        if (kind == BOX_INLINE && length <= BOX_BYTES) {
            add_part(arrival, length, segment->boxes[n].bytes, length);
        } else if (kind == BOX_PART && part <= RING_BYTES - at) {
            add_part(arrival, length, segment->ring + at, part);
            at += whole_lines(part);
        } else {
            arrival->error = EPROTO;
        }
    }
}

/* Keeps the messages of a sender that is gone, for we may yet connect to it, and nothing else. */
static void see_off(struct listener *listener, struct arrival *arrival)
{
    while (link_hear(arrival))
        continue;
    if (!arrival->greeted) {
        link_free_arrival(arrival, true);
        return;
    }
    if (arrival->segment)
        copy_messages(arrival, arrival->segment);
    segment_unmap(arrival->segment);
    arrival->segment = NULL;
    private_socket_close(&arrival->socket);
    arrival->next = listener->departed;
    listener->departed = arrival;
}

static void file_arrival(struct listener *listener, struct arrival *arrival)
{
    if (link_hung_up(&arrival->socket)) {
        see_off(listener, arrival);
        return;
    }
    if (!arrival->greeted)
        link_hear(arrival);
    arrival->next = listener->arrivals;
    listener->arrivals = arrival;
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
        if (is_own_user(&arrival->socket, &arrival->pid))
            file_arrival(listener, arrival);
        else
            link_free_arrival(arrival, true);
    }
    return 0;
}

static void forget_oldest(struct listener *listener)
{
    unsigned empty = 0;
    for (struct arrival **link = &listener->departed, *arrival; (arrival = *link);) {
        if (!arrival->parts && ++empty > REMEMBERED_MAX) {
            *link = arrival->next;
            link_free_arrival(arrival, true);
        } else {
            link = &arrival->next;
        }
    }
}

int link_sweep(struct listener *listener)
{
    struct arrival *rest = listener->arrivals;
    listener->arrivals = NULL;
    listener->swept_ms = clock_ms();
    for (struct arrival *arrival; (arrival = rest);) {
        rest = arrival->next;
        file_arrival(listener, arrival);
    }
    int error = accept_all(listener);
    forget_oldest(listener);
    return error;
}

static struct arrival *unlink_arrival(struct arrival **link, uint64_t id)
{
    for (struct arrival *arrival; (arrival = *link); link = &arrival->next) {
        if (!arrival->greeted)
            link_hear(arrival);
        if (arrival->greeted && arrival->id == id) {
            *link = arrival->next;
            return arrival;
        }
    }
    return NULL;
}

int link_claim(struct listener *listener, uint64_t id, struct arrival **claimed)
{
    bool due = clock_ms() >= listener->swept_ms + SILENCE_MS;
    int error = due ? link_sweep(listener) : accept_all(listener);
    if (!(*claimed = unlink_arrival(&listener->arrivals, id)))
        *claimed = unlink_arrival(&listener->departed, id);
    return *claimed ? 0 : error;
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
    while (arrival->parts)
        link_drop_part(arrival);
    free(arrival);
}

static void free_arrivals(struct arrival *rest, bool mapped)
{
    for (struct arrival *arrival; (arrival = rest);) {
        rest = arrival->next;
        link_free_arrival(arrival, mapped);
    }
}

void link_stop_listening(struct listener *listener, bool mapped)
{
    private_socket_close(&listener->socket);
    free_arrivals(listener->arrivals, mapped);
    free_arrivals(listener->departed, mapped);
}

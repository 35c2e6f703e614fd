/* Releases that are noted inside a callback and acted on later. */
#include "base/error.h"
#include "base/span.h"
#include "base/sys.h"

#include <errno.h>
#include <reltap/backlog.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

/* A place holds a range in one word, so that no thread, signal handler or forked child ever meets
 * half of one: 44 bits of start in grains, the COARSE bit, and 19 bits of length. The length is in
 * grains, or with COARSE in units of 2 GiB. An empty place is 0. */
enum { GRAIN_BITS = 12, LENGTH_BITS = 19, COARSE = 1 << LENGTH_BITS };
#define GRAIN_MASK ((UINT64_C(1) << GRAIN_BITS) - 1)
#define COARSE_MASK ((UINT64_C(1) << (GRAIN_BITS + LENGTH_BITS)) - 1)
#define ADDRESS_LIMIT (UINT64_C(1) << 56)
#define LENGTH_LIMIT (UINT64_C(1) << (GRAIN_BITS + 2 * LENGTH_BITS))

/* A set of marks has a bit for each group of places that may be in use, and these two. */
enum { GROUPS = 32, GROUP_SIZE = 16, PLACES = GROUPS * GROUP_SIZE };
#define EVERYTHING (UINT64_C(1) << GROUPS)
#define OVERFLOWED (UINT64_C(2) << GROUPS)

/* An adder fills a place and then sets its mark. A drain copies `marks` to `marks_in_hand` before
 * it clears them, and a place to `place_in_hand` before it empties that, and clears each copy only
 * after acting. A reader looks at the original first and the copy second, so it cannot miss a
 * pending range. Since a place is emptied before it is acted on, an adder that finds its range in
 * one can rely on it. What a fork leaves in hand is taken up by the child's next drain. Every
 * access is sequentially consistent. */
struct reltap_backlog {
    _Atomic uint64_t marks, marks_in_hand, place_in_hand;
    _Atomic uint64_t wakeup; /* 0, or the id of the process that made an eventfd << 32 | that */
    _Atomic uint64_t places[PLACES];
};

/* Returns 0 for a span that one word cannot hold exactly. */
static uint64_t pack(struct span span)
{
    uint64_t start = span.start >> GRAIN_BITS << (LENGTH_BITS + 1), length = span.end - span.start;
    if (length <= COARSE_MASK)
        return start | length >> GRAIN_BITS;
    if (length & COARSE_MASK || length >= LENGTH_LIMIT)
        return 0;
    return start | COARSE | length >> (GRAIN_BITS + LENGTH_BITS);
}

static struct span unpack(uint64_t word)
{
    uint64_t start = word >> (LENGTH_BITS + 1) << GRAIN_BITS;
    uint64_t length = (word % COARSE) << (word & COARSE ? GRAIN_BITS + LENGTH_BITS : GRAIN_BITS);
    return (struct span){start, start + length};
}

static struct span span_of(const void *address, uint64_t length)
{
    uint64_t start = untagged((uintptr_t)address);
    return (struct span){start, length > UINT64_MAX - start ? UINT64_MAX : start + length};
}

/* The word that holds both a place's range and `span` and nothing else, or 0. */
static uint64_t join(uint64_t word, struct span span)
{
    struct span old = word ? unpack(word) : span;
    if (old.start > span.end || span.start > old.end)
        return 0;
    return pack((struct span){old.start < span.start ? old.start : span.start,
                              old.end > span.end ? old.end : span.end});
}

/* Stores a span that `pack` accepts, and returns the marks that must then be set. */
static uint64_t store(reltap_backlog *backlog, struct span span)
{
    if (span.start == span.end)
        return 0;
    for (size_t i = 0; i < PLACES; i++)
        for (uint64_t word = backlog->places[i], joined; (joined = join(word, span));)
            if (joined == word || atomic_compare_exchange_weak(&backlog->places[i], &word, joined))
                return UINT64_C(1) << i / GROUP_SIZE;
    return EVERYTHING | OVERFLOWED;
}

/* The eventfd, or -1 if this process has none. A child never touches the one that it inherits,
 * since the parent relies on its count. The program may have closed it and given its number to a
 * file, a pipe or a socket, all of which have a type, as an eventfd has not. */
static int own_descriptor(uint64_t wakeup)
{
    if (!wakeup || (long)(wakeup >> 32) != sys2(SYS_getpid, 0, 0))
        return -1;
    struct stat file = {0};
    int descriptor = (int)(uint32_t)wakeup;
    if (!LOAD(sys_sandboxed, RELAXED) && sys2(SYS_fstat, descriptor, (long)&file) != 0)
        return -1;
    return file.st_mode & S_IFMT ? -1 : descriptor;
}

static void wake(const reltap_backlog *backlog)
{
    static const uint64_t one = 1;
    int descriptor = own_descriptor(backlog->wakeup);
    if (descriptor >= 0)
        sys3(SYS_write, descriptor, (long)&one, sizeof one);
}

void reltap_backlog_add(reltap_backlog *backlog, const void *address, uint64_t length)
{
    if (!backlog || !length)
        return;
    struct span span = span_of(address, length);
    uint64_t marks = EVERYTHING;
    if (span.end <= ADDRESS_LIMIT && length < LENGTH_LIMIT / 2) {
        uint64_t start = span.start & ~GRAIN_MASK, end = (span.end + GRAIN_MASK) & ~GRAIN_MASK;
        uint64_t middle = end - ((end - start) & COARSE_MASK);
        marks = store(backlog, (struct span){start, middle});
        marks |= store(backlog, (struct span){middle, end});
    }
    if (!atomic_fetch_or(&backlog->marks, marks))
        wake(backlog);
}

static bool holds_part_of(uint64_t word, struct span span)
{
    struct span held = unpack(word);
    return held.start < span.end && span.start < held.end;
}

static size_t first_place_of(uint64_t marks)
{
    return (size_t)__builtin_ctzll(marks) * GROUP_SIZE;
}

int reltap_backlog_overlaps(const reltap_backlog *backlog, const void *address, uint64_t length)
{
    if (!backlog)
        return fail_with(EINVAL, "reltap_backlog_overlaps: the backlog is NULL");
    uint64_t marks = backlog->marks;
    marks |= backlog->marks_in_hand;
    if (!marks || !length)
        return 0;
    if (marks & EVERYTHING)
        return 1;
    struct span span = span_of(address, length);
    for (; marks; marks &= marks - 1)
        for (size_t i = 0; i < GROUP_SIZE; i++)
            if (holds_part_of(backlog->places[first_place_of(marks) + i], span))
                return 1;
    return holds_part_of(backlog->place_in_hand, span);
}

/* Moves a word into `in_hand`, where it joins the bits of `kept`. Returns what is then in hand. */
static uint64_t take(_Atomic uint64_t *from, _Atomic uint64_t *in_hand, uint64_t kept)
{
    uint64_t word = *from;
    while (word) {
        *in_hand = word | kept;
        if (atomic_compare_exchange_weak(from, &word, 0))
            break;
    }
    return word | kept;
}

static void act_on(reltap_backlog *backlog, uint64_t word, reltap_backlog_fn act, void *data)
{
    if (!word)
        return;
    struct span span = unpack(word);
    act((void *)span.start, span.end - span.start, data);
    backlog->place_in_hand = 0;
}

int reltap_backlog_drain(reltap_backlog *backlog, reltap_backlog_fn act, void *data)
{
    if (!backlog || !act)
        return fail_with(EINVAL, "reltap_backlog_drain: the backlog or the function is NULL");
    uint64_t count;
    int descriptor = own_descriptor(backlog->wakeup);
    if (descriptor >= 0)
        sys3(SYS_read, descriptor, (long)&count, sizeof count);

    uint64_t marks = take(&backlog->marks, &backlog->marks_in_hand, backlog->marks_in_hand);
    act_on(backlog, backlog->place_in_hand, act, data);
    for (uint64_t groups = marks % EVERYTHING; groups; groups &= groups - 1) {
        _Atomic uint64_t *group = &backlog->places[first_place_of(groups)];
        for (size_t i = 0; i < GROUP_SIZE; i++)
            act_on(backlog, take(&group[i], &backlog->place_in_hand, 0), act, data);
    }
    if (marks & EVERYTHING)
        act(NULL, ~GRAIN_MASK, data);
    backlog->marks_in_hand = 0;
    return marks & OVERFLOWED ? RELTAP_BACKLOG_OVERFLOWED : 0;
}

int reltap_backlog_descriptor(reltap_backlog *backlog)
{
    if (!backlog)
        return fail_with(EINVAL, "reltap_backlog_descriptor: the backlog is NULL");
    uint64_t wakeup = backlog->wakeup;
    int descriptor = own_descriptor(wakeup);
    if (descriptor >= 0)
        return descriptor;
    descriptor = (int)sys_keep_descriptor(sys2(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (descriptor < 0)
        return fail(-descriptor, "cannot make an eventfd: %s", strerror(-descriptor));
    uint64_t made = (uint64_t)sys2(SYS_getpid, 0, 0) << 32 | (uint32_t)descriptor;
    if (!atomic_compare_exchange_strong(&backlog->wakeup, &wakeup, made)) {
        sys2(SYS_close, descriptor, 0);
        return own_descriptor(wakeup);
    }
    if (backlog->marks || backlog->marks_in_hand)
        wake(backlog);
    return descriptor;
}

int reltap_backlog_open(reltap_backlog **backlog)
{
    if (!backlog)
        return fail_with(EINVAL, "reltap_backlog_open: `backlog` is NULL");
    reltap_backlog *opened = calloc(1, sizeof *opened);
    if (!opened)
        return fail_with(ENOMEM, "no memory for a backlog");
    *backlog = opened;
    return 0;
}

int reltap_backlog_close(reltap_backlog *backlog)
{
    int descriptor = backlog ? own_descriptor(backlog->wakeup) : -1;
    if (descriptor >= 0)
        sys2(SYS_close, descriptor, 0);
    free(backlog);
    return 0;
}

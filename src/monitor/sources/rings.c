#include "monitor/sources/rings.h"

#include "base/proc.h"
#include "monitor/events/dispatch.h"
#include "monitor/sources/mappings.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* From <linux/io_uring.h>, which the oldest systems that we build on lack. */
enum {
    SETUP_POLLED = 1 << 1,
    ENTER_BY_INDEX = 1 << 4,
    PARAMETER_FLAGS = 2, /* the word of struct io_uring_params */
    OFFSET_OF_REQUESTS = 0x10000000,
    REQUEST_BYTES = 64, /* or twice that; the first byte is the operation */
    COMPLETION_BYTES = 16,
    LINE = 64,
    OPERATION_MADVISE = 25
};

static const char polled[] = "a kernel thread polls an io_uring, and may be given a madvise";

static bool following;
static const char *evidence;
static bool told; /* every subscriber has heard of `evidence` */

/* Whoever is about to submit a request tells them itself, rather than wait for another thread. */
static void notice(const char *what)
{
    const char *none = NULL;
    CAS(evidence, &none, what);
    dispatch_loss(listeners_to(RELTAP_EVENT_RELEASE));
    STORE(told, true, RELEASE);
}

const char *rings_evidence(void)
{
    return LOAD(evidence, SEQ_CST);
}

/* Where the program has mapped a ring's counters and its requests. */
struct ring {
    uint64_t key; /* `generation` and the descriptor */
    struct span counters, requests;
};

/* By descriptor. `version` is a sequence count, odd while one thread writes the place. A place is
 * good while `generation` stands, which rises whenever a descriptor may have become another ring's,
 * and before a release that starts where the hash in `starts` says that a ring may. */
enum { PLACES = 256, START_BITS = 12 };
static struct place {
    uint32_t version;
    struct ring ring;
} places[PLACES];
static uint32_t generation = 1;
static bool starts[1 << START_BITS];

static bool *start_at(uintptr_t address)
{
    return &starts[address * 0x9e3779b97f4a7c15U >> (64 - START_BITS)];
}

void rings_before_release(uintptr_t start)
{
    if (unlikely(LOAD(*start_at(start), RELAXED))) {
        STORE(*start_at(start), false, SEQ_CST);
        ADD(generation, 1, SEQ_CST);
    }
}

void rings_after_setup(const long *arguments)
{
    ADD(generation, 1, SEQ_CST);
    if (((const uint32_t *)arguments[1])[PARAMETER_FLAGS] & SETUP_POLLED && !LOAD(told, ACQUIRE))
        notice(polled);
}

RACY static bool recall(const struct place *place, struct ring *ring)
{
    uint32_t version = LOAD(place->version, ACQUIRE);
    struct ring kept = place->ring;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (LOAD(place->version, RELAXED) != (version & ~1U) || kept.key != ring->key)
        return false;
    *ring = kept;
    return true;
}

RACY static void remember(struct place *place, const struct ring *ring)
{
    STORE(*start_at(ring->counters.start), true, SEQ_CST);
    STORE(*start_at(ring->requests.start), true, SEQ_CST);
    uint32_t version = LOAD(place->version, RELAXED) & ~1U;
    if (!CAS(place->version, &version, version + 1))
        return;
    place->ring = *ring;
    STORE(place->version, version + 2, RELEASE);
}

struct lookup {
    struct stat file;
    struct ring *ring;
    int found; /* mappings of requests: before Linux 5.12 all rings have one inode */
};

static uintptr_t note_mapping(const struct backed_range *mapping, void *argument)
{
    struct lookup *lookup = argument;
    struct span span = mapping->span;
    if (mapping->backing.device != lookup->file.st_dev)
        return span.end;
    if (!mapping->backing.offset)
        lookup->ring->counters = span;
    if (mapping->backing.offset == OFFSET_OF_REQUESTS) {
        lookup->ring->requests = span;
        lookup->found++;
    }
    return span.end;
}

RACY static bool is_madvise(const struct ring *ring, uint64_t offset)
{
    return offset < ring->requests.end - ring->requests.start &&
           *(const volatile uint8_t *)(ring->requests.start + offset) == OPERATION_MADVISE;
}

static bool any_is_madvise(const struct ring *ring)
{
    for (size_t at = 0; at < ring->requests.end - ring->requests.start; at += REQUEST_BYTES)
        if (is_madvise(ring, at))
            return true;
    return false;
}

RACY static uint32_t counter(const struct ring *ring, uint64_t offset)
{
    return offset + sizeof(uint32_t) <= ring->counters.end - ring->counters.start
               ? *(const volatile uint32_t *)(ring->counters.start + offset)
               : 0;
}

/* The distance from a ring's head to its tail. */
static uint32_t spacing(const struct ring *ring)
{
    return counter(ring, 4 * LINE + 8) && !counter(ring, 24) ? LINE : 4;
}

static uint32_t count_pending(const struct ring *ring)
{
    return counter(ring, spacing(ring)) - counter(ring, 0);
}

/* Only io_uring_setup says how a ring is laid out, and it may have come before us. The kernel has
 * put four counters either side by side or a cache line apart, and then each queue's mask and size.
 * An array of indexes may follow the completions, which like the requests have one of two sizes.
 * Looking in all of those places errs only on the safe side. */
static bool pending_is_madvise(const struct ring *ring)
{
    uint32_t apart = spacing(ring);
    uint32_t entries = counter(ring, 4 * apart + 8), completions = counter(ring, 4 * apart + 12);
    uint32_t head = counter(ring, 0), pending = counter(ring, apart) - head;
    if (counter(ring, 4UL * apart) + 1 != entries ||
        counter(ring, 4 * apart + 4) + 1 != completions || !pending || pending > entries)
        return any_is_madvise(ring);
    uint64_t header = apart == LINE ? 5 * LINE : LINE,
             queue = (uint64_t)completions * COMPLETION_BYTES;
    const uint64_t arrays[] = {header + queue, header + 2 * queue, 2 * (header + queue)};
    for (; pending; pending--, head++) {
        for (size_t i = 0; i <= COUNT(arrays); i++) {
            uint64_t index = head & (entries - 1);
            if (i < COUNT(arrays))
                index = counter(ring, (arrays[i] + LINE - 1) / LINE * LINE + 4 * index);
            if (is_madvise(ring, index * REQUEST_BYTES) ||
                is_madvise(ring, 2 * index * REQUEST_BYTES))
                return true;
        }
    }
    return false;
}

void rings_before_enter(const long *arguments)
{
    uint32_t file = (uint32_t)arguments[0];
    if (!(uint32_t)arguments[1] || LOAD(told, ACQUIRE))
        return;
    struct ring ring = {.key = (uint64_t)LOAD(generation, SEQ_CST) << 32 | file};
    struct place *place = &places[file % PLACES];
    bool by_index = arguments[3] & ENTER_BY_INDEX;
    /* With nothing pending there, dup may have given the descriptor to another ring. */
    if (by_index || !recall(place, &ring) || !count_pending(&ring)) {
        ring = (struct ring){.key = ring.key};
        struct lookup lookup = {.ring = &ring};
        if (!by_index && sys2(SYS_fstat, file, (long)&lookup.file))
            return;
        if (by_index || !mappings_walk_file(lookup.file.st_ino, 0, note_mapping, &lookup) ||
            lookup.found != 1)
            return notice("an io_uring's requests cannot be read, and one may be a madvise");
        remember(place, &ring);
    }
    if (pending_is_madvise(&ring))
        notice("io_uring has been given a madvise");
}

/* The kernel's threads in a process are io_uring's workers, and its pollers. */
static bool note_poller(const char *line, void *found)
{
    enum { FIELDS_BEFORE_FLAGS = 7, IO_THREAD = 0x10 };
    const char *at = strrchr(line, ')');
    for (int i = 0; at && i < FIELDS_BEFORE_FLAGS; i++)
        at = strchr(at + 1, ' ');
    *(bool *)found |= at && proc_number(&at, 10) & IO_THREAD && !strstr(line, "(iou-wrk-");
    return false;
}

static bool has_poller(void)
{
    bool found = false;
    DIR *threads = LOAD(sys_sandboxed, RELAXED) ? NULL : opendir("/proc/self/task");
    for (const struct dirent *thread; threads && !found && (thread = readdir(threads));) {
        char path[sizeof thread->d_name + 32];
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
        if (thread->d_name[0] != '.')
            proc_each_line(path, note_poller, &found);
    }
    if (threads)
        closedir(threads);
    return found;
}

void rings_follow(bool follow)
{
    if (follow == following)
        return;
    following = follow;
    ADD(generation, 1, SEQ_CST);
    const char *none = NULL;
    if (follow && has_poller())
        CAS(evidence, &none, polled);
}

/* What the parts of the heap plugin share. It uses the public ABI and nothing else of reltap's. */
#ifndef HEAP_HEAP_H
#define HEAP_HEAP_H

#include <reltap/plugin.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { MAX_DEPTH = 128, BUCKET_BITS = 17, SHARD_BITS = 8, FILTER_COUNTS = 1 << 14 };

/* The start of a place or a site. Each is complete before it is pushed onto its table's list and
 * then onto a bucket, and is never taken off, so a last call can read them whatever it interrupted.
 * Two threads may add equal ones at once, which pprof adds up. */
struct node {
    struct node *next, *next_in_bucket;
    uint64_t hash;
};

struct table {
    struct node *_Atomic all, *_Atomic buckets[1 << BUCKET_BITS];
};

/* A return address, and the object that held it then. */
struct place {
    struct node node;
    const char *address;
    reltap_object object; /* zeroed if there was none */
};

/* A call stack that has allocated. */
struct site {
    struct node node;
    _Atomic uint64_t unloads; /* the profile's count when its places were last found current */
    _Atomic int64_t count, bytes, freed_count, freed_bytes;
    uint32_t depth;
    const struct place **places;
    const void *frames[];
};

/* A live block. When sampling, it stands for others too. */
struct block {
    const void *address; /* NULL in a free slot */
    struct site *site;
    int64_t count, bytes;
};

/* Part of the live blocks: a table with linear probing, at most half full. */
struct shard {
    _Alignas(16) pthread_mutex_t lock;
    struct block *slots;
    size_t capacity, used;
};

/* All that is known of one process, and empty when zeroed. */
struct profile {
    struct table places, sites;
    struct shard shards[1 << SHARD_BITS];
    /* When sampling, how many live blocks have each hash, so that most frees need no lock. */
    _Atomic uint32_t filter[FILTER_COUNTS];
    _Atomic uint64_t unloads, seeds;
    _Atomic int64_t live_bytes, peak_bytes;
    atomic_bool unrecorded; /* an allocation found no memory to be recorded in */
};

struct heap {
    reltap_session *session;
    const reltap_events_service *events;
    const reltap_log_service *log;
    const reltap_memory_service *memory;
    const reltap_output_service *output;
    const reltap_stacks_service *stacks;
    const reltap_threads_service *threads;
    reltap_pool *pool;
    reltap_output *out;
    reltap_stacks *unwinder;
    reltap_storage *storage;
    reltap_subscription *subscription;
    struct profile *profile;
    uint64_t sample, top;
    bool to_file, forked;
};

/* Whether the process has only ever had one thread, and so needs no lock and no atomic addition.
 * glibc before 2.32 does not tell. */
static inline bool is_alone(void)
{
    extern char single_threaded __asm__("__libc_single_threaded")
        __attribute__((weak, visibility("default")));
    return &single_threaded && single_threaded;
}

static inline uint64_t mix(uint64_t word)
{
    word *= 0x9e3779b97f4a7c15U;
    return word ^ word >> 32;
}

/* sites.c: the calling thread's stack from `caller` on, or NULL if memory has run out. */
struct site *site_of_caller(struct heap *heap, const void *caller);
const char *place_function(const struct heap *heap, const struct place *place);

/* blocks.c. Adding gives the block that had the address before, if its free went unheard. */
bool blocks_add(struct heap *heap, const struct block *block, struct block *replaced);
bool blocks_take(struct heap *heap, const void *address, struct block *block);

/* pprof.c and summary.c. Both are safe in a last call, unless `may_allocate`. */
void write_pprof(const struct heap *heap);
void write_summary(const struct heap *heap, bool may_allocate);

#endif

/* What the parts of the heap plugin share. It reaches reltap through the public ABI alone. */
#ifndef HEAP_HEAP_H
#define HEAP_HEAP_H

#include "base/fork.h"
#include "common/displaced.h"
#include "mappings.h"

/* When a ledger's growth next calls for the profile to be written. Relaxed. */
struct growth {
    int64_t written, next; /* peaks, in bytes */
};

/* All that is known of one process. A forked child starts another, since other threads may have
 * left this one locked or half changed. */
struct profile {
    uint32_t generation;
    uint64_t begun, next_checkpoint, next_interval; /* by heap_clock; the last two relaxed */
    struct growth heap_growth, mapped_growth;
    struct ledger ledger;
    struct table blocks; /* each live block's site and size, under that ledger's lock */
    struct mappings mappings;
};

struct heap {
    reltap_session *session;
    struct services services;
    const reltap_log_service *log;
    const reltap_output_service *output;
    const reltap_reports_service *reports;
    const reltap_threads_service *threads;
    reltap_output *out;
    reltap_storage *storage; /* of a struct thread_state */
    reltap_subscription *subscriptions[2];
    struct profile *profile; /* swapped with release order */
    uint32_t first_generation;
    uint64_t sample, top, interval;
    bool to_file;
    const reltap_module *program; /* or NULL */
    uintptr_t program_bias;
    char command[2048];
};

struct thread_state {
    struct entry moving; /* the block that realloc was given, in case it fails */
    bool remapping;      /* mremap has released a range */
    unsigned remapped;   /* what mappings_in said of it */
};

/* record.c: the callbacks for allocation events and for the rest. */
void record_block(const reltap_event *event, void *data);
void record_pages(const reltap_event *event, void *data);

/* This process's, or NULL if memory has run out. */
struct profile *profile_of(struct heap *heap);

/* schedule.c: writes the profile if its time has come, and if a ledger has grown enough. */
void schedule_begin(const struct heap *heap, struct profile *profile);
void schedule_by_time(const struct heap *heap, struct profile *profile);
void schedule_by_growth(const struct heap *heap, const struct ledger *ledger,
                        struct growth *growth);

/* Reads a time such as 30, 1.5s or 10min, in nanoseconds. */
bool schedule_parse(const char *text, uint64_t *interval);

/* What a report tells. */
struct findings {
    struct snapshot heap, mapped;
    int64_t resident, peak_resident; /* 0 if not known */
    uint64_t displaced;
    reltap_output_info origin;
};

/* pprof.c and summary.c. Both are safe in a last call. */
void write_pprof(const struct heap *heap, const struct findings *findings);
void write_summary(const struct heap *heap, const struct findings *findings);

#endif

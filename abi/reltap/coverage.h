/* Coverage: which releases a subscription will hear, as shown by really making them. */
#ifndef RELTAP_COVERAGE_H
#define RELTAP_COVERAGE_H

#include "events.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Ways of releasing memory. */
enum reltap_way {
    RELTAP_WAY_IMPORTED = 1 << 0,  /* munmap and its kin, or syscall(), called by name */
    RELTAP_WAY_LIBC = 1 << 1,      /* by libc or ld.so themselves, or a saved pointer to munmap */
    RELTAP_WAY_ALLOCATOR = 1 << 2, /* pages of a heap block, after free */
    RELTAP_WAY_INLINE = 1 << 3,    /* any other instruction, even in generated code or in Go */
    RELTAP_WAY_FILE = 1 << 4       /* this process truncating or punching a mapped file */
};

typedef struct reltap_coverage {
    uint32_t size;
    uint32_t sources; /* reltap_source bits that serve this subscription */
    uint32_t ways;    /* reltap_way bits that it hears */
    /* Those of `ways` that are heard only afterwards. If there are any, call reltap_sync before
     * trusting a cached entry. */
    uint32_t late;
    uint32_t cacheable; /* 1 if this is enough to cache registrations by address, else 0 */
    uint32_t reserved;
    char reason[256]; /* what is denied or missing and what to do about it; may be empty */
    /* The ways that this process is known to use. INLINE is among them only on evidence of a call
     * that is not redirected. Since ABI 1.2. */
    uint32_t needed;
    uint32_t padding;
} reltap_coverage;

/* From this call on, or from the start for a WATCHED or AGAIN subscription, the system calls in
 * every loaded object are heard, and not only libc's.
 *
 * Repairs any hook that was displaced, runs the self-test, and says what was heard. No subscriber
 * hears the test. It takes the loader's lock and some tenths of a millisecond: ask after
 * subscribing and after RELTAP_EVENT_COVERAGE_LOST, not on every use. */
RELTAP_API int reltap_get_coverage(reltap_subscription *subscription, reltap_coverage *coverage);

/* For the whole process. */
typedef struct reltap_statistics {
    uint32_t size;
    uint32_t subscriptions;
    uint64_t objects;      /* loaded now */
    uint64_t late_objects; /* ever patched only after their code may have run */
    uint64_t relocations;  /* rewritten now */
    uint64_t sites;        /* system calls that are redirected now */
    uint64_t watches;      /* distinct ranges */
    uint64_t watch_bytes;  /* memory that holds them */
    uint64_t deliveries;   /* callbacks ever made, but for ALLOCATE and FREE */
    uint64_t gaps;         /* releases of everything */
    /* Slots that another interposer has ever overwritten, so that hooks may have missed calls until
     * they were taken back. Since ABI 1.2. */
    uint64_t displaced;
} reltap_statistics;

/* Callback-safe. */
RELTAP_API int reltap_get_statistics(reltap_session *session, reltap_statistics *statistics);

#ifdef __cplusplus
}
#endif
#endif

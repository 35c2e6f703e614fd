/* Aligned allocation, on request. */
#include "monitor/hooks/align.h"

#include "base/error.h"
#include "base/parse.h"
#include "base/sys.h"
#include "monitor/alloc/aligner.h"
#include "monitor/control/update.h"
#include "patcher/patcher.h"

#include <errno.h>
#include <reltap/align.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BYTES = 32, DEFAULT_FROM = 12288, MALLOC_SHIFT = 4, LARGEST_SHIFT = 30 };

struct reltap_alignment {
    struct owned owned;
    reltap_alignment *next;
    uint64_t bytes, from; /* `bytes` is 0 if the user's setting overrules it */
    unsigned sources;
    char refusal[sizeof aligner_refusal];
};

static reltap_alignment *requests;

/* By log2 of the alignment, the least size that gets it, or 0 for none. A thread that races with a
 * change gets the old rule or the new for each. */
static size_t threshold[LARGEST_SHIFT + 1], lowest_threshold = SIZE_MAX;

/* The least size whose sized frees are hooked, and so the least that may be aligned under an
 * allocator that trusts sizes. Blocks outlive requests, so it never rises. */
static size_t lowest_ever = SIZE_MAX;

/* 0 if no alignment applies. `aligner` may be NULL. */
static size_t alignment_for(size_t size, const struct aligner *aligner)
{
    if (likely(size < LOAD(lowest_threshold, RELAXED)) || !aligner ||
        (aligner->trusts_sizes && size < LOAD(lowest_ever, ACQUIRE)))
        return 0;
    for (int shift = LARGEST_SHIFT; shift > MALLOC_SHIFT; shift--)
        if (LOAD(threshold[shift], RELAXED) - 1 < size)
            return (size_t)1 << shift;
    return 0;
}

/* NULL if no alignment applies or it cannot be had. The ordinary call then says how it fails. */
static void *allocate_aligned(size_t size, const struct aligner *aligner)
{
    size_t alignment = alignment_for(size, aligner);
    if (!alignment || !aligner->posix_memalign)
        return NULL;
    void *block;
    int saved_errno = errno, error = aligner->posix_memalign(&block, alignment, size);
    errno = saved_errno;
    return error ? NULL : block;
}

/* For new too. */
static void *on_malloc(size_t size, size_t b, size_t c, const reltap_link *link)
{
    void *block = allocate_aligned(size, link_data(link));
    return block ? block : allocator_next(link, size, b, c);
}

/* A large calloc is often touched only in part. Reading a fresh page costs no memory. */
static void zero_sparingly(char *block, size_t size)
{
    enum { LARGE = 1 << 20, STEP = 4096 };
    for (size_t done = 0, step = size < LARGE ? size : STEP; done < size; done += step) {
        char *part = block + done;
        size_t length = size - done < step ? size - done : step;
        if (size < LARGE || *part || memcmp(part, part + 1, length - 1) != 0)
            memset(part, 0, length);
    }
}

static void *on_calloc(size_t count, size_t size, size_t c, const reltap_link *link)
{
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total)
                      ? NULL
                      : allocate_aligned(total, link_data(link));
    if (!block)
        return allocator_next(link, count, size, c);
    zero_sparingly(block, total);
    return block;
}

/* Resizing first keeps growth in place cheap, and needs no knowledge of the old size. */
static void *realign(void *block, size_t size, const struct aligner *aligner)
{
    size_t alignment = block ? alignment_for(size, aligner) : 0;
    void *aligned =
        alignment && (uintptr_t)block % alignment ? allocate_aligned(size, aligner) : NULL;
    if (!aligned)
        return block;
    memcpy(aligned, block, size);
    aligner->free(block);
    return aligned;
}

static void *on_realloc(uintptr_t old, size_t size, size_t c, const reltap_link *link)
{
    return realign(allocator_next(link, old, size, c), size, link_data(link));
}

static void *on_reallocarray(uintptr_t old, size_t count, size_t size, const reltap_link *link)
{
    return realign(allocator_next(link, old, count, size), count * size, link_data(link));
}

static void *on_new_aligned(size_t size, size_t own, size_t c, const reltap_link *link)
{
    size_t wanted = alignment_for(size, link_data(link));
    return allocator_next(link, size, wanted > own ? wanted : own, c);
}

static void on_free_sized(void *block, size_t size, size_t c, const reltap_link *link)
{
    void (*free_unsized)(void *, size_t) = link_data(link);
    if (free_unsized && size >= LOAD(lowest_ever, RELAXED))
        free_unsized(block, c);
    else
        allocator_next(link, (uintptr_t)block, size, c);
}

/* These hooks stay for the life of the process, as aligned blocks may. */
static int keep_sized_frees_safe(size_t from)
{
    static struct allocator_hooks hooks = {
        .by_kind = {[KIND_DELETE_SIZED] = (reltap_function)on_free_sized,
                    [KIND_FREE_SIZED] = (reltap_function)on_free_sized},
        .priority = PRIORITY_LAST,
        .bind = aligner_bind_unsized,
    };
    if (from >= lowest_ever || !aligner_is_size_trusting())
        return 0;
    int result = allocator_hooks_set(&hooks, true);
    if (!result)
        result = monitor_update();
    const struct object *refuser = objects_first();
    while (refuser && !refuser->refused)
        refuser = refuser->next;
    if (!result && refuser)
        snprintf(aligner_refusal, sizeof aligner_refusal,
                 "blocks are not aligned: the sized frees of %.200s cannot be hooked",
                 refuser->abi.path);
    if (result || refuser) {
        allocator_hooks_set(&hooks, lowest_ever != SIZE_MAX);
        monitor_update();
        return result;
    }
    if (lowest_ever == SIZE_MAX)
        monitor_count_hook(RELTAP_SOURCE_RELOC, 1);
    STORE(lowest_ever, from, RELEASE);
    return 0;
}

static int apply_requests(void)
{
    static struct allocator_hooks hooks = {
        .by_kind = {[KIND_MALLOC] = (reltap_function)on_malloc,
                    [KIND_CALLOC] = (reltap_function)on_calloc,
                    [KIND_REALLOC] = (reltap_function)on_realloc,
                    [KIND_REALLOCARRAY] = (reltap_function)on_reallocarray,
                    [KIND_NEW] = (reltap_function)on_malloc,
                    [KIND_NEW_ALIGNED] = (reltap_function)on_new_aligned},
        .priority = PRIORITY_LAST,
        .bind = aligner_bind,
        .standard_only = true,
    };
    size_t wanted[COUNT(threshold)] = {0}, lowest = SIZE_MAX;
    for (const reltap_alignment *request = requests; request; request = request->next) {
        size_t from = request->from ? request->from : 1;
        size_t *least = &wanted[__builtin_ctzll(request->bytes)];
        *least = *least && *least < from ? *least : from;
        lowest = from < lowest ? from : lowest;
    }
    if (!requests)
        aligner_refusal[0] = '\0';
    int result = allocator_hooks_set(&hooks, requests), updated = monitor_update();
    if (!result && !(result = updated) && requests)
        result = keep_sized_frees_safe(lowest);
    for (size_t shift = 0; !result && shift < COUNT(threshold); shift++)
        STORE(threshold[shift], wanted[shift], RELAXED);
    STORE(lowest_threshold, result ? SIZE_MAX : lowest, RELEASE);
    return result;
}

static int withdraw(void *argument)
{
    reltap_alignment *request = argument, **place = &requests;
    while (*place != request)
        place = &(*place)->next;
    *place = request->next;
    monitor_count_hook(request->sources, -1);
    return apply_requests();
}

static int grant(void *argument)
{
    reltap_alignment *request = argument;
    request->next = requests;
    requests = request;
    monitor_count_hook(request->sources, 1);
    int result = monitor_update(); /* which lists the objects, in which allocators are found */
    if (result || (result = apply_requests()))
        withdraw(request);
    memcpy(request->refusal, aligner_refusal, sizeof aligner_refusal);
    return result;
}

static void end_request(struct owned *owned)
{
    reltap_alignment *request = CONTAINER(owned, reltap_alignment, owned);
    if (request->bytes)
        patcher_run(withdraw, request);
    free(request);
}

static int add_request(reltap_session *session, uint64_t bytes, uint64_t from,
                       reltap_alignment **out)
{
    reltap_alignment *request = malloc(sizeof *request);
    if (!request)
        return fail_with(ENOMEM, "no memory for an alignment request");
    *request = (reltap_alignment){
        .bytes = session->sources ? bytes : 0, .from = from, .sources = session->sources};
    int result = request->bytes ? patcher_run(grant, request) : 0;
    if (result) {
        free(request);
        return result;
    }
    if (request->refusal[0])
        session_log(session, RELTAP_LOG_WARNING, "%s", request->refusal);
    session_own(session, &request->owned, end_request);
    if (out)
        *out = request;
    return 0;
}

static int check_bytes(const char *whose, uint64_t bytes)
{
    if (!bytes || bytes & (bytes - 1) || bytes > 1ULL << LARGEST_SHIFT)
        return fail(EINVAL, "%s: an alignment of %ju is not a power of two of at most 1 GiB", whose,
                    (uintmax_t)bytes);
    return 0;
}

/* Returns 1 if the user has a setting, with *bytes 0 for off. */
static int read_setting(uint64_t *bytes, uint64_t *from)
{
    const char *text = secure_getenv("RELTAP_ALIGN");
    if (!text || !*text)
        return 0;
    char copy[128], *list = copy;
    bool on = true, good = snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy;
    *bytes = DEFAULT_BYTES;
    *from = DEFAULT_FROM;
    for (char *key; good && (key = parse_item(&list, ','));) {
        const char *value = parse_value(key, '=');
        int choice = parse_choice(key, "bytes|from");
        good =
            value ? choice >= 0 && parse_size(value, choice ? from : bytes) : parse_bool(key, &on);
    }
    if (!good)
        return fail(EINVAL, "RELTAP_ALIGN is \"%s\": give on, off, or bytes=SIZE,from=SIZE", text);
    int result = check_bytes("RELTAP_ALIGN", *bytes);
    *bytes = on ? *bytes : 0;
    return result ? result : 1;
}

int align_apply_setting(reltap_session *session)
{
    uint64_t bytes, from;
    int result = read_setting(&bytes, &from);
    return result > 0 ? add_request(session, bytes, from, NULL) : result;
}

int reltap_request_alignment(reltap_session *session, uint64_t bytes, uint64_t from,
                             reltap_alignment **request)
{
    int result = check_call(session, __func__);
    if (!result)
        result = check_bytes(__func__, bytes);
    if (!result)
        result = read_setting(&bytes, &from);
    return result < 0 ? result : add_request(session, bytes, from, request);
}

int reltap_withdraw_alignment(reltap_alignment *request)
{
    return session_end(request ? &request->owned : NULL, __func__);
}

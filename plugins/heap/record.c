/* Turns events into changes of the ledgers. */
#include "heap.h"

#include <sys/mman.h>

__attribute__((noinline)) static struct profile *begin_profile(struct heap *heap,
                                                               struct profile *inherited)
{
    struct profile *fresh = allocate(&heap->services.memory, sizeof *fresh);
    if (!fresh)
        return NULL;
    fresh->generation = fork_generation();
    schedule_begin(heap, fresh);
    return CAS(heap->profile, &inherited, fresh) ? fresh : inherited;
}

struct profile *profile_of(struct heap *heap)
{
    struct profile *profile = LOAD(heap->profile, ACQUIRE);
    return likely(profile && profile->generation == fork_generation())
               ? profile
               : begin_profile(heap, profile);
}

/* What a block stands for: when sampling, all those like it that were passed over too. */
static struct amount amount_of(const struct heap *heap, uint64_t size, int sign)
{
    if (likely(size >= heap->sample) || !size)
        return (struct amount){(int64_t)sign * ONE_BLOCK, sign * (int64_t)size};
    return (struct amount){sign * (int64_t)(ONE_BLOCK * heap->sample / size),
                           sign * (int64_t)heap->sample};
}

/* The address is in use already if its last free went unheard. */
static inline bool add_block(const struct heap *heap, struct profile *profile, struct entry block)
{
    struct entry *entry = table_enter(&profile->blocks, &heap->services.memory, block.key);
    if (unlikely(!entry)) {
        STORE(profile->ledger.incomplete, true, RELAXED);
        return false;
    }
    if (unlikely(entry->value))
        ledger_change(&profile->ledger, entry->value, amount_of(heap, entry->number, -1));
    *entry = block;
    ledger_change(&profile->ledger, block.value, amount_of(heap, block.number, 1));
    return true;
}

__attribute__((noinline)) static void on_allocate(const struct heap *heap, struct profile *profile,
                                                  const reltap_event *event)
{
    struct stack stack;
    stack_capture(&stack, &heap->services, event->caller);
    struct hold hold;
    if (!ledger_lock(&profile->ledger, &hold))
        return;
    struct site *site = ledger_site(&profile->ledger, &heap->services, &stack);
    if (site &&
        add_block(heap, profile, (struct entry){(uintptr_t)event->address, site, event->length})) {
        struct amount amount = amount_of(heap, event->length, 1);
        site->allocated.blocks += amount.blocks;
        site->allocated.bytes += amount.bytes;
    }
    bool has_grown = profile->ledger.peak_bytes >= LOAD(profile->heap_growth.next, RELAXED);
    ledger_unlock(&hold);
    if (unlikely(has_grown))
        schedule_by_growth(heap, &profile->ledger, &profile->heap_growth);
}

static void on_free(const struct heap *heap, struct profile *profile, const reltap_event *event)
{
    struct hold hold;
    if (!ledger_lock(&profile->ledger, &hold))
        return;
    struct entry block = table_take(&profile->blocks, (uintptr_t)event->address);
    if (block.value)
        ledger_change(&profile->ledger, block.value, amount_of(heap, block.number, -1));
    ledger_unlock(&hold);
    struct thread_state *thread =
        event->cause == RELTAP_CAUSE_REALLOC ? heap->threads->get(heap->storage) : NULL;
    if (thread)
        thread->moving = block;
}

static void on_failed_realloc(const struct heap *heap, struct profile *profile, const void *address)
{
    struct thread_state *thread = heap->threads->get(heap->storage);
    struct hold hold;
    if (!thread || thread->moving.key != (uintptr_t)address || !thread->moving.value ||
        !ledger_lock(&profile->ledger, &hold))
        return;
    add_block(heap, profile, thread->moving);
    ledger_unlock(&hold);
}

void record_block(const reltap_event *event, void *data)
{
    struct heap *heap = data;
    struct profile *profile = profile_of(heap);
    if (unlikely(!profile))
        return;
    if (heap->interval || (heap->to_file && event->type == RELTAP_EVENT_ALLOCATE))
        schedule_by_time(heap, profile);
    if (event->type == RELTAP_EVENT_FREE)
        on_free(heap, profile, event);
    else if (unlikely(event->flags & RELTAP_FLAG_RESTORED))
        on_failed_realloc(heap, profile, event->address);
    else
        on_allocate(heap, profile, event);
}

/* Other releases leave the pages mapped, or tell again of what was heard before its call. */
static bool unmaps(const reltap_event *event)
{
    return !(event->flags & RELTAP_FLAG_LATE && event->flags & RELTAP_FLAG_CONSERVATIVE) &&
           (event->cause == RELTAP_CAUSE_MUNMAP || event->cause == RELTAP_CAUSE_MREMAP ||
            event->cause == RELTAP_CAUSE_MMAP || event->cause == RELTAP_CAUSE_BRK ||
            event->cause == RELTAP_CAUSE_SHMAT || event->cause == RELTAP_CAUSE_SHMDT);
}

/* mremap gives pages of the kind that it has released, or else of the kind that it extends. */
static unsigned kind_mapped(const struct mappings *mappings, struct thread_state *thread,
                            const reltap_event *event)
{
    uintptr_t start = (uintptr_t)event->address;
    if (event->cause != RELTAP_CAUSE_MREMAP)
        return event->descriptor != -1 ? 0 : event->protection ? HAS_USABLE : HAS_RESERVED;
    unsigned kind = thread->remapping ? thread->remapped : mappings_in(mappings, start - 1, start);
    thread->remapping = false;
    thread->remapped = 0;
    return kind;
}

static void change_mappings(const struct heap *heap, struct mappings *mappings,
                            struct thread_state *thread, const reltap_event *event)
{
    const struct memory *memory = &heap->services.memory;
    uintptr_t start = (uintptr_t)event->address, end = start + event->length;
    unsigned had = mappings_in(mappings, start, end), kind = 0;
    if (event->type == RELTAP_EVENT_MAP) {
        kind = kind_mapped(mappings, thread, event);
        kind = event->flags & RELTAP_FLAG_FOR_HEAP ? 0 : kind;
    } else if (event->type == RELTAP_EVENT_PROTECT) {
        kind = event->protection ? HAS_USABLE : HAS_RESERVED;
        if (!(had & ~kind))
            return;
    } else if (event->cause == RELTAP_CAUSE_MREMAP) {
        thread->remapping = true;
        thread->remapped = had | (event->flags & RELTAP_FLAG_CONSERVATIVE ? 0 : thread->remapped);
    }
    struct site *site = NULL;
    if (kind & HAS_USABLE) {
        struct stack stack;
        stack_capture(&stack, &heap->services, event->caller);
        site = ledger_site(&mappings->ledger, &heap->services, &stack);
    }
    if (event->type == RELTAP_EVENT_PROTECT)
        mappings_protect(mappings, memory, start, end, site);
    else if (kind)
        mappings_add(mappings, memory, start, end, site);
    else if (had)
        mappings_remove(mappings, memory, start, end);
}

static void note_unload(struct ledger *ledger, const void *object)
{
    struct hold hold;
    if (!ledger_lock(ledger, &hold))
        return;
    ledger_note_unload(ledger, object);
    ledger_unlock(&hold);
}

/* A signal handler may map or unmap, so none may run while a lock is held here. */
void record_pages(const reltap_event *event, void *data)
{
    struct heap *heap = data;
    struct profile *profile = profile_of(heap);
    struct thread_state *thread = heap->threads->get(heap->storage);
    if (!profile || !thread || (event->type == RELTAP_EVENT_RELEASE && !unmaps(event)))
        return;
    struct ledger *ledger = &profile->mappings.ledger;
    uint64_t mask = sys_block_signals();
    if (event->type == RELTAP_EVENT_UNLOAD) {
        note_unload(&profile->ledger, event->address);
        note_unload(ledger, event->address);
    } else {
        schedule_by_time(heap, profile);
        struct hold hold;
        if (ledger_lock(ledger, &hold)) {
            change_mappings(heap, &profile->mappings, thread, event);
            ledger_unlock(&hold);
        }
        schedule_by_growth(heap, ledger, &profile->mapped_growth);
    }
    sys_mask_signals(mask);
}

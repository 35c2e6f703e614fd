/* The heap plugin: which call stacks allocate, and which of their blocks are still in use. */
#include "heap.h"

#include <errno.h>
#include <string.h>

struct thread_state {
    int64_t until_sample; /* bytes */
    uint64_t random;      /* 0 until the thread has drawn a number */
    struct block moving;  /* what realloc was given, in case it fails */
};

/* Neighbours in the heap are neighbours here, so the counts that are in use stay in the CPU's
 * cache. */
static _Atomic uint32_t *filter_of(const struct heap *heap, const void *address)
{
    return &heap->profile->filter[(uintptr_t)address / 128 % FILTER_COUNTS];
}

/* Returns the sum. */
static inline int64_t add(_Atomic int64_t *counter, int64_t amount)
{
    if (!is_alone())
        return atomic_fetch_add(counter, amount) + amount;
    amount += atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, amount, memory_order_relaxed);
    return amount;
}

/* Counts a block into use with a `sign` of 1, and out of it with -1. */
static void count_live(struct heap *heap, const struct block *block, int sign)
{
    struct profile *profile = heap->profile;
    if (heap->sample)
        *filter_of(heap, block->address) += (uint32_t)sign;
    int64_t live = add(&profile->live_bytes, sign * block->bytes), peak = profile->peak_bytes;
    while (live > peak && !atomic_compare_exchange_weak(&profile->peak_bytes, &peak, live))
        continue;
}

static void count_freed(struct heap *heap, const struct block *block, int sign)
{
    add(&block->site->freed_count, sign * block->count);
    add(&block->site->freed_bytes, sign * block->bytes);
    count_live(heap, block, -sign);
}

static bool keep(struct heap *heap, const struct block *block)
{
    struct block replaced;
    if (!block->site || !blocks_add(heap, block, &replaced)) {
        heap->profile->unrecorded = true;
        return false;
    }
    if (replaced.address)
        count_freed(heap, &replaced, 1);
    return true;
}

static uint64_t draw(struct thread_state *thread, uint64_t limit)
{
    thread->random += 0x9e3779b97f4a7c15U;
    return mix(mix(thread->random)) % limit;
}

/* Sample points lie along the bytes that a thread allocates, `sample` apart on average. A block
 * stands for that many bytes for each point in it. Returns whether it has any. */
static bool weigh(const struct heap *heap, struct thread_state *thread, struct block *block)
{
    uint64_t size = (uint64_t)block->bytes, bytes = 0;
    if (!thread->random) {
        thread->random =
            mix((uintptr_t)thread) ^ (uintptr_t)block->address ^ heap->profile->seeds++;
        thread->until_sample += (int64_t)draw(thread, heap->sample);
    }
    for (; thread->until_sample < 0; bytes += heap->sample)
        thread->until_sample += (int64_t)(heap->sample / 2 + draw(thread, heap->sample | 1));
    block->bytes = (int64_t)bytes;
    block->count = (int64_t)((bytes + draw(thread, size)) / size);
    return bytes;
}

/* `thread` is NULL for a block that stands for itself alone. */
__attribute__((noinline)) static void record(struct heap *heap, const reltap_event *event,
                                             struct thread_state *thread)
{
    struct block block = {.address = event->address, .count = 1, .bytes = (int64_t)event->length};
    if (thread && !weigh(heap, thread, &block))
        return;
    block.site = site_of_caller(heap, event->caller);
    if (!keep(heap, &block))
        return;
    add(&block.site->count, block.count);
    add(&block.site->bytes, block.bytes);
    count_live(heap, &block, 1);
}

__attribute__((noinline)) static void forget(struct heap *heap, const reltap_event *event)
{
    struct block block;
    if (!blocks_take(heap, event->address, &block))
        return;
    count_freed(heap, &block, 1);
    struct thread_state *thread =
        event->cause == RELTAP_CAUSE_REALLOC ? heap->threads->get(heap->storage) : NULL;
    if (thread)
        thread->moving = block;
}

__attribute__((noinline)) static void on_rare_event(struct heap *heap, const reltap_event *event)
{
    struct thread_state *thread = heap->threads->get(heap->storage);
    if (event->type == RELTAP_EVENT_UNLOAD) {
        heap->profile->unloads++;
    } else if (event->cause == RELTAP_CAUSE_FORK_CHILD) {
        /* Other threads may have left the profile locked or half changed, so the child starts anew.
         */
        struct profile *fresh = heap->memory->allocate(heap->pool, sizeof *fresh);
        heap->profile = fresh ? fresh : memset(heap->profile, 0, sizeof *fresh);
        heap->forked = true;
    } else if (event->flags & RELTAP_FLAG_RESTORED && thread &&
               thread->moving.address == event->address && keep(heap, &thread->moving)) {
        count_freed(heap, &thread->moving, -1);
    }
    if (thread)
        thread->moving.address = NULL;
}

/* Apart from on_event, which so needs no frame. */
__attribute__((noinline)) static void count_down(struct heap *heap, const reltap_event *event)
{
    struct thread_state *thread = heap->threads->get(heap->storage);
    if (thread && (thread->until_sample -= (int64_t)event->length) < 0)
        record(heap, event, thread);
}

/* The program may change folder, so a file with a relative name has its symbols read at once. */
static void on_load(const reltap_event *event, void *data)
{
    const struct heap *heap = data;
    reltap_object object = {.size = sizeof object};
    if (heap->events->find_object(event->address, &object) == 0 && *object.path != '/')
        heap->stacks->function_name(heap->unwinder, object.path, 0);
}

static void on_event(const reltap_event *event, void *data)
{
    struct heap *heap = data;
    if (event->type == RELTAP_EVENT_FREE) {
        if (!heap->sample || *filter_of(heap, event->address))
            forget(heap, event);
    } else if (event->type != RELTAP_EVENT_ALLOCATE || event->flags & RELTAP_FLAG_RESTORED) {
        on_rare_event(heap, event);
    } else if (event->length >= heap->sample) {
        record(heap, event, NULL);
    } else {
        count_down(heap, event);
    }
}

static void last_call(void *state, uint32_t occasion)
{
    const struct heap *heap = state;
    if (heap->forked && !heap->profile->sites.all)
        return;
    if (heap->to_file)
        write_pprof(heap);
    else
        write_summary(heap, occasion == RELTAP_LAST_EXIT);
    heap->output->send(heap->out);
    if (heap->profile->unrecorded)
        heap->log->message(heap->session, RELTAP_LOG_WARNING,
                           "heap ran out of memory, and left out some allocations");
}

static void close_heap(void *state)
{
    const struct heap *heap = state;
    heap->events->unsubscribe(heap->subscription);
    last_call(state, RELTAP_LAST_EXIT);
}

static int open_heap(const reltap_host *host, void **state)
{
    reltap_session *session = host->session;
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    const reltap_option_value *file = plugin->option(session, "file", 0);
    struct heap made = {.session = session,
                        .log = host->query(RELTAP_SERVICE_LOG),
                        .events = host->query(RELTAP_SERVICE_EVENTS),
                        .memory = host->query(RELTAP_SERVICE_MEMORY),
                        .output = host->query(RELTAP_SERVICE_OUTPUT),
                        .stacks = host->query(RELTAP_SERVICE_STACKS),
                        .threads = host->query(RELTAP_SERVICE_THREADS),
                        .sample = plugin->option(session, "sample", 0)->number,
                        .top = plugin->option(session, "top", 0)->number,
                        .to_file = file != NULL};
    if (made.sample > UINT64_C(1) << 40)
        return plugin->set_error(-EINVAL, "sample must be 1TiB at most");
    reltap_storage_options storage = {.size = sizeof storage, .bytes = sizeof(struct thread_state)};
    uint32_t flags = RELTAP_OUTPUT_REPORT | (file ? 0 : RELTAP_OUTPUT_TEXT);
    int status = made.output->open(session, file ? file->text : NULL, flags, &made.out);
    if (status < 0 || (status = made.memory->open(session, &made.pool)) < 0 ||
        (status = made.threads->open(session, &storage, &made.storage)) < 0 ||
        (status = made.stacks->open(session, &made.unwinder)) < 0)
        return status;
    made.profile = made.memory->allocate(made.pool, sizeof *made.profile);
    if (!made.profile || !(*state = made.memory->allocate(made.pool, sizeof made)))
        return -ENOMEM;
    struct heap *heap = memcpy(*state, &made, sizeof made);
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE |
                                                  RELTAP_EVENT_UNLOAD | RELTAP_EVENT_FORK,
                                        .callback = on_event,
                                        .data = heap};
    reltap_subscribe_options loads = {
        .size = sizeof loads, .events = RELTAP_EVENT_LOAD, .callback = on_load, .data = heap};
    status = heap->events->subscribe(session, &loads, NULL);
    return status < 0 ? status : heap->events->subscribe(session, &options, &heap->subscription);
}

static const reltap_option OPTIONS[] = {
    {sizeof *OPTIONS, RELTAP_OPTION_TEXT, "file", NULL,
     "write a profile for pprof here; %p, %h, %r and %j give the pid, host, rank and job", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "sample", "0",
     "record one allocation for about this many bytes, such as 512k; 0 records all", NULL},
    {sizeof *OPTIONS, RELTAP_OPTION_SIZE, "top", "10", "how many stacks to print with no file",
     NULL},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "heap",
    .version = RELTAP_VERSION,
    .summary = "profiles the heap by call stack, for pprof or as a summary",
    .options = OPTIONS,
    .open = open_heap,
    .close = close_heap,
    .last_call = last_call,
};

#include "monitor.h"

#include "base/fork.h"
#include "base/helper_thread.h"
#include "import/locks.h"
#include "import/pinning.h"
#include "import/relay.h"
#include "watches.h"

#include <errno.h>
#include <rdma/fi_ext.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

/* libfabric calls `start` and `stop` under a lock that both `notify` and closing can wait for.
 * So they wait for nothing of ours, and race a withdrawal by exchanging `phase` instead. */
enum phase { WITHDRAWN, IDLE, STARTED };
static _Atomic enum phase phase;

/* `delivery_wanted` changes under LOCK_DELIVERY, and the delivery thread gives up its post only
 * under that lock and on finding it false, so whoever has set it and finds the thread running can
 * count on it. The thread also leaves once the program's threads have. It waits on a semaphore,
 * since the program may close any descriptor. `delivers_in` is the fork generation that has it, or
 * 0. */
static atomic_bool delivery_wanted;
static _Atomic uint32_t delivers_in;
static sem_t work;

/* The standings of the providers that have had a fabric, as bits. */
static atomic_uint providers;

/* Releases that libfabric has yet to be told of. Set once, under LOCK_IMPORT. */
static const reltap_backlog_service *backlogs;
static reltap_backlog *backlog;

static struct fid_mem_monitor monitor;

int monitor_set_up(const reltap_host *host)
{
    int result = 0;
    lock(LOCK_IMPORT);
    if (!backlog) {
        backlogs = host->query(RELTAP_SERVICE_BACKLOG);
        sem_init(&work, 0, 0);
        result = backlogs->open(&backlog);
    }
    unlock(LOCK_IMPORT);
    return result;
}

static bool is_delivering(void)
{
    return delivers_in == fork_generation();
}

bool monitor_release(uintptr_t start, uintptr_t end, uint32_t flags)
{
    bool imported = phase != WITHDRAWN;
    if (imported) {
        backlogs->add(backlog, (void *)start, end - start);
        sem_post(&work);
    }
    return imported;
}

void monitor_note_provider(enum standing standing)
{
    providers |= 1U << standing;
}

bool monitor_has_provider(enum standing standing)
{
    return providers & 1U << standing;
}

static void evict(uintptr_t start, uintptr_t end)
{
    pinning_spoil(start, end);
    monitor.import_ops->notify(&monitor, (void *)start, end - start);
}

/* A forked child may have entries whose watches it does not know, so a release of everything is
 * passed on as it is too. */
static void deliver(void *address, uint64_t length, void *unused)
{
    uintptr_t start = (uintptr_t)address;
    watches_end(start, start + length, evict);
    if (length >= ADDRESS_LIMIT)
        evict(0, ADDRESS_LIMIT);
}

/* Returns false once the program has ended. It asks each second, however much work there is. */
static bool wait_for_work(struct timespec *ask_at)
{
    do {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        if (now.tv_sec + 1 != ask_at->tv_sec && program_has_ended())
            return false;
        ask_at->tv_sec = now.tv_sec + 1;
    } while (sem_timedwait(&work, ask_at) != 0);
    return true;
}

/* Under LOCK_DELIVERY. */
static void deliver_pending(void)
{
    if (delivery_wanted)
        backlogs->drain(backlog, deliver, NULL);
}

static void *run_delivery_thread(void *unused)
{
    struct timespec ask_at = {0};
    do {
        lock(LOCK_FORK);
        lock(LOCK_DELIVERY);
        deliver_pending();
        bool wanted = delivery_wanted;
        if (!wanted)
            delivers_in = 0;
        unlock(LOCK_DELIVERY);
        unlock(LOCK_FORK);
        if (!wanted)
            return NULL;
        relay_recover();
    } while (wait_for_work(&ask_at));
    delivers_in = 0;
    return NULL;
}

/* A domain works without the thread, only with no cache. So a forked child hits nothing until it
 * starts one, and by then what it has inherited counts as released. */
static void start_delivery_if_due(void)
{
    pthread_t thread;
    uint32_t before = delivers_in;
    if (!delivery_wanted || phase != STARTED || before == fork_generation())
        return;
    if (before)
        monitor_release(0, ADDRESS_LIMIT, RELTAP_FLAG_CONSERVATIVE);
    if (!atomic_compare_exchange_strong(&delivers_in, &before, fork_generation()))
        return;
    if (helper_thread_start(&thread, "reltap/fabric", run_delivery_thread, NULL) == 0)
        pthread_detach(thread);
    else
        delivers_in = 0;
}

void monitor_show(void)
{
    enum phase seen;
    do {
        seen = phase;
        if (seen == STARTED && delivery_wanted && !is_delivering())
            relay_show(RELTAP_PLUGIN_DECLINED, "no thread can be started, so nothing is cached");
        else if (seen == STARTED)
            relay_show(RELTAP_PLUGIN_ACTIVE, "in use by libfabric's registration cache");
        else if (seen == IDLE)
            relay_show(RELTAP_PLUGIN_READY, "imported; no open domain has a cache on it");
        else
            relay_show(RELTAP_PLUGIN_WAITING, MONITOR_WAITING);
    } while (seen != phase);
}

static int on_start(struct fid_mem_monitor *self)
{
    enum phase expected = IDLE;
    if (!atomic_compare_exchange_strong(&phase, &expected, STARTED) && expected == WITHDRAWN)
        return -FI_ENOSYS;
    start_delivery_if_due();
    monitor_show();
    return 0;
}

static void on_stop(struct fid_mem_monitor *self)
{
    phase = IDLE;
    monitor_show();
    monitor_release(0, ADDRESS_LIMIT, RELTAP_FLAG_CONSERVATIVE);
}

static bool may_cache(uintptr_t start, size_t length)
{
    return phase == STARTED && is_delivering() && relay_is_trusted() && start < ADDRESS_LIMIT &&
           length <= ADDRESS_LIMIT - start;
}

/* An earlier release of these pages is delivered first, or it would evict the new entry. A later
 * one that comes before `subscribe` is either still in the backlog then, and evicts the entry
 * afterwards, or has spoiled the pinning. */
void monitor_before_pinning(const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    if (!may_cache(start, length))
        return;
    if (backlogs->overlaps(backlog, address, length)) {
        lock(LOCK_DELIVERY);
        deliver_pending();
        unlock(LOCK_DELIVERY);
    }
    pinning_begin(start, start + length);
    if (!watches_cover(start, start + length))
        pinning_spoil(start, start + length);
}

/* The monitor serves every provider once it is imported, and `subscribe` does not say for which it
 * is called. Those that pin through verbs all ask `valid`. */
static bool provider_asks(uintptr_t start, uintptr_t end)
{
    return pinning_covers(start, end) ||
           (monitor_has_provider(REPLACEABLE) && !monitor_has_provider(NOT_KNOWN));
}

/* On an error libfabric uses the registration once and does not cache it. */
static int on_subscribe(struct fid_mem_monitor *self, const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address, end = start + length;
    bool asks = provider_asks(start, end);
    if (!pinning_end_is_spoiled() && asks && may_cache(start, length) && watches_cover(start, end))
        return 0;
    relay_count_uncached();
    return -FI_ENOSYS;
}

/* watches.h says why there is nothing to do. */
static void on_unsubscribe(struct fid_mem_monitor *self, const void *address, size_t length)
{
}

static bool on_valid(struct fid_mem_monitor *self, const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    if (watches_were_cut(start, start + length))
        monitor_release(start, start + length, 0);
    return is_delivering() && relay_sync() && !backlogs->overlaps(backlog, address, length);
}

void monitor_deliver(bool wanted)
{
    lock(LOCK_DELIVERY);
    if (!wanted)
        watches_end(0, ADDRESS_LIMIT, evict);
    delivery_wanted = wanted;
    unlock(LOCK_DELIVERY);
    start_delivery_if_due();
    if (is_delivering())
        sem_post(&work);
}

int monitor_import(struct fid *cache)
{
    static struct fi_ops_mem_monitor operations = {
        sizeof operations, on_start, on_stop, on_subscribe, on_unsubscribe, on_valid,
    };
    monitor = (struct fid_mem_monitor){
        .fid.fclass = FI_CLASS_MEM_MONITOR,
        .export_ops = &operations,
    };
    /* Another thread may open a domain the moment that the import is in. */
    phase = IDLE;
    int result = fi_import_fid(cache, &monitor.fid, 0);
    if (result < 0)
        phase = WITHDRAWN;
    return result;
}

bool monitor_withdraw(void)
{
    enum phase expected = IDLE;
    if (!atomic_compare_exchange_strong(&phase, &expected, WITHDRAWN))
        return false;
    monitor_deliver(false);
    fi_close(&monitor.fid);
    return true;
}

#include "monitor.h"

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

/* The courier is our thread. `courier_wanted` changes under LOCK_DELIVERY, and the courier gives up
 * its post only under that lock and on finding it false, so whoever has set it and finds the
 * courier alive can count on it. The courier also leaves once the program's threads have. It waits
 * on a semaphore, since the program may close any descriptor. */
static atomic_bool courier_wanted, courier_alive;
static sem_t work;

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
        result = backlogs ? backlogs->open(&backlog) : -ENOSYS;
    }
    unlock(LOCK_IMPORT);
    return result;
}

void monitor_release(uintptr_t start, uintptr_t end, uint32_t flags)
{
    if (phase != WITHDRAWN) {
        backlogs->add(backlog, (void *)start, end - start);
        sem_post(&work);
    }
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

static void *run_courier(void *unused)
{
    struct timespec ask_at = {0};
    do {
        lock(LOCK_FORK);
        lock(LOCK_DELIVERY);
        bool wanted = courier_wanted;
        if (wanted)
            backlogs->drain(backlog, deliver, NULL);
        else
            courier_alive = false;
        unlock(LOCK_DELIVERY);
        unlock(LOCK_FORK);
        if (!wanted)
            return NULL;
        relay_recover();
    } while (wait_for_work(&ask_at));
    courier_alive = false;
    return NULL;
}

/* A domain works without the courier, only with no cache. */
static void start_courier_if_due(void)
{
    pthread_t thread;
    if (!courier_wanted || phase != STARTED || atomic_exchange(&courier_alive, true))
        return;
    if (helper_thread_start(&thread, "reltap/fabric", run_courier, NULL) == 0)
        pthread_detach(thread);
    else
        courier_alive = false;
}

static void forget_courier(void)
{
    courier_alive = false;
}

__attribute__((constructor)) static void set_up(void)
{
    sem_init(&work, 0, 0);
    pthread_atfork(NULL, NULL, forget_courier);
}

void monitor_show(void)
{
    enum phase seen;
    do {
        seen = phase;
        if (seen == STARTED && courier_wanted && !courier_alive)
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
    start_courier_if_due();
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
    return phase == STARTED && courier_alive && relay_is_trusted() && start < ADDRESS_LIMIT &&
           length <= ADDRESS_LIMIT - start;
}

/* A release of watched pages that comes before `subscribe` is either still in the backlog then, and
 * evicts the entry later, or has spoiled the pinning. */
void monitor_before_pinning(const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    if (may_cache(start, length)) {
        pinning_begin(start, start + length);
        if (!watches_cover(start, start + length))
            pinning_spoil(start, start + length);
    }
}

/* On an error libfabric uses the registration once and does not cache it. */
static int on_subscribe(struct fid_mem_monitor *self, const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    bool watched = !pinning_end_is_spoiled() && may_cache(start, length) &&
                   watches_cover(start, start + length);
    return watched ? 0 : -FI_ENOSYS;
}

/* watches.h says why there is nothing to do. */
static void on_unsubscribe(struct fid_mem_monitor *self, const void *address, size_t length)
{
}

static bool on_valid(struct fid_mem_monitor *self, const void *address, size_t length)
{
    return relay_sync() && !backlogs->overlaps(backlog, address, length);
}

void monitor_deliver(bool wanted)
{
    lock(LOCK_DELIVERY);
    if (!wanted)
        watches_end(0, ADDRESS_LIMIT, evict);
    courier_wanted = wanted;
    unlock(LOCK_DELIVERY);
    start_courier_if_due();
    if (courier_alive)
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

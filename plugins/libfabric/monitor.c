#include "monitor.h"

#include "import/feed.h"
#include "import/locks.h"
#include "pending.h"
#include "watches.h"

#include <pthread.h>
#include <rdma/fi_ext.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* libfabric calls `start` and `stop` under a lock that both `notify` and closing can wait for.
 * So they wait for nothing of ours, and race a withdrawal by exchanging `phase` instead. */
enum phase { WITHDRAWN, IDLE, STARTED };
static _Atomic enum phase phase;

/* Under LOCK_DELIVERY; NULL unless imported. The courier, which is our thread, gives up its post
 * only under that lock and on finding NULL, so a `start` that finds it alive can count on it.
 * It also leaves once the program's threads have. */
static void (*idle_callback)(void);
static atomic_bool courier_alive;
static sem_t work;

static struct fid_mem_monitor monitor;

void monitor_release(uintptr_t start, uintptr_t end)
{
    if (phase != WITHDRAWN) {
        pending_add(start, end);
        sem_post(&work);
    }
}

static void evict(uintptr_t start, uintptr_t end)
{
    monitor.import_ops->notify(&monitor, (void *)start, end - start);
}

static void deliver(uintptr_t start, uintptr_t end)
{
    watches_end(start, end, evict);
}

/* Returns false once the program has ended. It asks each second, however much work there is. */
static bool wait_for_work(struct timespec *ask_at)
{
    do {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        if (now.tv_sec + 1 != ask_at->tv_sec && feed_program_has_ended())
            return false;
        ask_at->tv_sec = now.tv_sec + 1;
    } while (sem_timedwait(&work, ask_at) != 0);
    return true;
}

static void *run_courier(void *unused)
{
    pthread_setname_np(pthread_self(), "reltap/fabric");
    struct timespec ask_at = {0};
    do {
        lock(LOCK_FORK);
        lock(LOCK_DELIVERY);
        void (*on_idle)(void) = idle_callback;
        if (on_idle)
            pending_drain(deliver);
        else
            courier_alive = false;
        unlock(LOCK_DELIVERY);
        unlock(LOCK_FORK);
        if (!on_idle)
            return NULL;
        feed_check_after_loss();
        if (phase == IDLE)
            on_idle();
    } while (wait_for_work(&ask_at));
    courier_alive = false;
    return NULL;
}

/* The program's signal handlers must not run on a thread that it does not know. */
static int start_courier(void)
{
    if (atomic_exchange(&courier_alive, true))
        return 0;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run_courier, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        courier_alive = false;
    else
        pthread_detach(thread);
    return -error;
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
        if (seen == STARTED)
            feed_show(RELTAP_PLUGIN_ACTIVE, "in use by libfabric's registration cache");
        else if (seen == IDLE)
            feed_show(RELTAP_PLUGIN_READY, "imported; no open domain has a cache on it");
        else
            feed_show(RELTAP_PLUGIN_WAITING, MONITOR_WAITING);
    } while (seen != phase);
}

static int on_start(struct fid_mem_monitor *self)
{
    enum phase expected = IDLE;
    if (!atomic_compare_exchange_strong(&phase, &expected, STARTED) && expected == WITHDRAWN)
        return -FI_ENOSYS;
    int result = start_courier();
    if (result < 0)
        phase = IDLE;
    sem_post(&work);
    monitor_show();
    return result;
}

static void on_stop(struct fid_mem_monitor *self)
{
    phase = IDLE;
    monitor_show();
    monitor_release(0, ADDRESS_LIMIT);
}

/* On an error libfabric uses the registration once and does not cache it. */
static int on_subscribe(struct fid_mem_monitor *self, const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    bool watched = courier_alive && feed_trusted() && start < ADDRESS_LIMIT &&
                   length <= ADDRESS_LIMIT - start && watches_cover(start, start + length);
    return watched ? 0 : -FI_ENOSYS;
}

/* watches.h says why there is nothing to do. */
static void on_unsubscribe(struct fid_mem_monitor *self, const void *address, size_t length)
{
}

static bool on_valid(struct fid_mem_monitor *self, const void *address, size_t length)
{
    return feed_sync() && !pending_overlaps((uintptr_t)address, (uintptr_t)address + length);
}

static void set_idle_callback(void (*on_idle)(void))
{
    lock(LOCK_DELIVERY);
    deliver(0, ADDRESS_LIMIT);
    idle_callback = on_idle;
    unlock(LOCK_DELIVERY);
    if (courier_alive)
        sem_post(&work);
}

int monitor_import(struct fid *cache, void (*on_idle)(void))
{
    static struct fi_ops_mem_monitor operations = {
        sizeof operations, on_start, on_stop, on_subscribe, on_unsubscribe, on_valid,
    };
    monitor = (struct fid_mem_monitor){
        .fid.fclass = FI_CLASS_MEM_MONITOR,
        .export_ops = &operations,
    };
    /* Another thread may open a domain the moment that the import is in. */
    set_idle_callback(on_idle);
    phase = IDLE;
    int result = fi_import_fid(cache, &monitor.fid, 0);
    if (result < 0) {
        phase = WITHDRAWN;
        set_idle_callback(NULL);
    }
    return result;
}

bool monitor_withdraw(void)
{
    enum phase expected = IDLE;
    if (!atomic_compare_exchange_strong(&phase, &expected, WITHDRAWN))
        return false;
    set_idle_callback(NULL);
    fi_close(&monitor.fid);
    return true;
}

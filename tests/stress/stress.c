/* Threads map, release, pin, allocate, load, unload, fork, take signals, subscribe and hook at
 * random, and a second process cuts their shared memory. No release of a watched page may be lost,
 * and no pin may be stale. RELTAP_STRESS_SECONDS and RELTAP_STRESS_SEED choose the run; the seed
 * fixes what each thread does, though not how they interleave. */
#include "model.h"
#include "pins.h"
#include "races.h"

#include <signal.h>
#include <time.h>

enum { WORKERS = MAX_CLAIMS };

static struct worker {
    pthread_t thread;
    unsigned seed;
    struct claim *claim;
    char *signal_page;
    atomic_int steps, signal_reports;
} workers[WORKERS];

static _Thread_local struct worker *self;
static atomic_int stopping, exiting, signals_taken;
static pid_t process;
static int (*volatile saved_munmap)(void *, size_t);

static unsigned below(unsigned limit)
{
    return (unsigned)rand_r(&self->seed) % limit;
}

/* Releasing. */

static int by_syscall(void *address, size_t length)
{
    return (int)syscall(SYS_munmap, address, length);
}

static int by_name(void *address, size_t length)
{
    return munmap(address, length);
}

static int by_saved_pointer(void *address, size_t length)
{
    return saved_munmap(address, length);
}

static int by_unheard_call(void *address, size_t length)
{
    return (int)inline_syscall(SYS_munmap, (long)address, (long)length, 0, 0, 0, 0);
}

static int by_advice(void *address, size_t length)
{
    return madvise(address, length, MADV_DONTNEED);
}

static int by_mapping_over(void *address, size_t length)
{
    return mmap(address, length, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) != address;
}

static int by_remapping_over(void *address, size_t length)
{
    return mremap(map_bytes(length), length, length, MREMAP_MAYMOVE | MREMAP_FIXED, address) !=
           address;
}

struct method {
    const char *name;
    int (*release)(void *address, size_t length);
    uint32_t way;
    bool leaves_hole;
};

static void release_part_by(const struct method *method)
{
    unsigned pages = 1 + below(CLAIM_PAGES), first = below(pages), count = 1 + below(pages - first);
    char *base = map_pages(pages), *start = base + first * page, *end = start + count * page;
    races_ignore();
    *start = 1;
    races_heed();
    claim_pages(self->claim, base, pages);
    doom(self->claim, first, count);
    assert_int_equal(method->release(start, count * page), 0);
    settle(self->claim, method->way, method->name);
    /* The hole may be another thread's by now. */
    munmap(base, (size_t)((method->leaves_hole ? start : end) - base));
    munmap(end, (pages - first - count) * page);
}

static void release_pages(void)
{
    static const struct method methods[] = {
        {"munmap", by_name, RELTAP_WAY_IMPORTED, true},
        {"syscall", by_syscall, RELTAP_WAY_IMPORTED, true},
        {"a saved pointer", by_saved_pointer, RELTAP_WAY_LIBC, true},
        {"a call that no site hears", by_unheard_call, RELTAP_WAY_INLINE, true},
        {"madvise", by_advice, RELTAP_WAY_IMPORTED, false},
        {"mmap", by_mapping_over, RELTAP_WAY_IMPORTED, false},
        {"mremap", by_remapping_over, RELTAP_WAY_IMPORTED, false},
    };
    const struct method *method = &methods[below(COUNT(methods))];
    release_part_by(model_covers(method->way) ? method : methods);
}

static void free_a_block(void)
{
    char *block = malloc(LARGE_BLOCK);
    free(malloc(1 + below(200 * KIB)));
    claim_pages(self->claim, page_above(block + LARGE_BLOCK / 2), CLAIM_PAGES);
    doom(self->claim, 0, CLAIM_PAGES);
    free(below(2) ? block : realloc(block, MIB));
    settle(self->claim, RELTAP_WAY_ALLOCATOR, "free");
}

/* Each worker has a copy of the library, so that its dlclose is the last. */
static void load_and_unload(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%td.so", scratch_dir(), self - workers);
    void *object = load(path, below(2) ? RTLD_LAZY : RTLD_NOW);
    release_part_by(
        &(struct method){"a library", find(object, "unmap"), RELTAP_WAY_IMPORTED, true});
    if (!model_covers(RELTAP_WAY_LIBC)) {
        unload(object);
        return;
    }
    void *inlined = load(FIXTURE("own_calls"), RTLD_NOW);
    release_part_by(&(struct method){"an inline call",
                                     find(inlined, below(2) ? "unmap" : "unmap_by_wrapper"),
                                     RELTAP_WAY_LIBC, true});
    unload(inlined);
    claim_pages(self->claim, page_above(find(object, "zeroed")) + page, 2);
    doom(self->claim, 0, 2);
    unload(object);
    if (exiting) /* exit holds every library open while it runs their destructors */
        doom(self->claim, 0, 0);
    settle(self->claim, RELTAP_WAY_LIBC, "dlclose");
}

static void discard_and_send(void)
{
    pins_discard_and_send((unsigned)(self - workers), (unsigned char)(1 + below(255)));
}

static void have_cut_and_send(void)
{
    pins_have_cut_and_send((unsigned)(self - workers), (unsigned char)(1 + below(255)));
}

static void run_a_session(void);

/* The fork may have come in the middle of any other thread's loading, unloading or subscribing. */
static void release_in_child(void)
{
    model_in_child();
    release_pages();
    free_a_block();
    find(RTLD_DEFAULT, "open");
    if (below(2))
        run_a_session();
}

/* gcc's sanitizers can leave a child with their allocator locked. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { CHILD_MAY_ALLOCATE = false };
#else
enum { CHILD_MAY_ALLOCATE = true };
#endif

static void fork_and_release(void)
{
    if (CHILD_MAY_ALLOCATE)
        in_fork(release_in_child);
}

static void *release_for(void *worker)
{
    self = worker;
    release_pages();
    return NULL;
}

static void release_in_a_new_thread(void)
{
    join(spawn(release_for, self));
}

/* Changing what is hooked. */

static void assert_still_subscribed(const reltap_event *event, void *subscribed)
{
    assert_true(*(atomic_bool *)subscribed);
}

static int pass_on(void *address, size_t length, const reltap_link *link)
{
    return ((int (*)(void *, size_t))__atomic_load_n(&link->next, __ATOMIC_ACQUIRE))(address,
                                                                                     length);
}

static void assert_still_hooked(reltap_call *call, void *subscribed)
{
    assert_still_subscribed(NULL, subscribed);
}

static void add_hooks(reltap_session *owner, atomic_bool *alive)
{
    const reltap_hook_options typed = {.size = sizeof typed,
                                       .priority = (int32_t)below(3) - 1,
                                       .symbol = "munmap",
                                       .function = (reltap_function)pass_on,
                                       .words = 2};
    const reltap_signature_options signature = {.size = sizeof signature,
                                                .signature = "int madvise(ptr, size_t, int)",
                                                .after = assert_still_hooked,
                                                .data = alive};
    assert_ok(reltap_add_hook(owner, &typed, NULL));
    assert_ok(reltap_add_signature_hook(owner, &signature, NULL));
}

static void run_a_session(void)
{
    static atomic_bool alive[WORKERS];
    atomic_bool *mine = &alive[self - workers];
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = 1 + below(255),
                                              .flags = below(2),
                                              .priority = (int32_t)below(3) - 1,
                                              .callback = assert_still_subscribed,
                                              .data = mine};
    reltap_session *owner;
    reltap_subscription *subscription;
    *mine = true;
    assert_ok(reltap_open(NULL, &owner));
    assert_ok(reltap_subscribe(owner, &options, &subscription));
    if (below(4) == 0)
        add_hooks(owner, mine);
    if (below(4) == 0)
        assert_ok(reltap_request_alignment(owner, 64, 12 * KIB, NULL));
    if (below(4) == 0 && (options.events & RELTAP_EVENT_RELEASE))
        assert_true(coverage_of(subscription).ways & RELTAP_WAY_IMPORTED);
    if (below(4) == 0 && getpid() == process)
        assert_ok(reltap_load_plugin(owner, "stats:file=/dev/null", NULL));
    release_pages();
    if (below(2))
        assert_ok(reltap_unsubscribe(subscription));
    assert_ok(reltap_close(owner));
    *mine = false;
}

/* Signals. A handler may not watch, so each worker has a page that stays watched. */

static void count_signal_reports(const reltap_event *event, void *data)
{
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        worker->signal_reports += event->address == worker->signal_page;
}

static void release_in_handler(int signal)
{
    if (!self)
        return;
    int saved = errno, before = self->signal_reports;
    madvise(self->signal_page, page, MADV_DONTNEED);
    assert_true(self->signal_reports > before);
    signals_taken++;
    errno = saved;
}

/* A dlopen during exit runs the constructors of the library's dependencies again, and ASan's abort
 * if they run twice. */
#ifdef __SANITIZE_ADDRESS__
enum { MAY_LOAD_DURING_EXIT = false };
#else
enum { MAY_LOAD_DURING_EXIT = true };
#endif
static atomic_int loading;

static void *work(void *worker)
{
    static const struct {
        void (*act)(void);
        unsigned weight;
    } actions[] = {{release_pages, 28}, {have_cut_and_send, 6},       {discard_and_send, 18},
                   {pins_get_pool, 18}, {free_a_block, 12},           {load_and_unload, 8},
                   {run_a_session, 6},  {release_in_a_new_thread, 3}, {fork_and_release, 1}};
    for (self = worker; !stopping; self->steps++) {
        size_t i = 0;
        for (unsigned roll = below(100); roll >= actions[i].weight; i++)
            roll -= actions[i].weight;
        bool keeps_clear = !MAY_LOAD_DURING_EXIT &&
                           (actions[i].act == load_and_unload || actions[i].act == run_a_session);
        if (!keeps_clear) {
            actions[i].act();
            continue;
        }
        loading++;
        if (!exiting)
            actions[i].act();
        loading--;
    }
    return NULL;
}

static unsigned seconds, seed;

static void start_workers(void)
{
    saved_munmap = munmap;
    process = getpid();
    model_start();
    pins_start();
    reltap_subscription *signals =
        subscribe(RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL,
                  count_signal_reports, NULL);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = release_in_handler, .sa_flags = SA_RESTART}, NULL);
    for (unsigned i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){
            .seed = seed * WORKERS + i, .claim = &claims[i], .signal_page = map_pages(1)};
        assert_true(reltap_watch(signals, workers[i].signal_page, page) >= 0);
    }
    for (unsigned i = 0; i < WORKERS; i++)
        workers[i].thread = spawn(work, &workers[i]);
}

static int fewest_steps(void)
{
    int fewest = INT32_MAX;
    for (unsigned i = 0; i < WORKERS; i++)
        fewest = workers[i].steps < fewest ? workers[i].steps : fewest;
    return fewest;
}

static void stress(void *unused)
{
    enum { LEAST_STEPS = 200 }; /* however slow the machine */
    start_workers();
    time_t end = time(NULL) + seconds;
    for (int progress = 0; time(NULL) <= end || progress < LEAST_STEPS; usleep(500)) {
        pthread_kill(workers[rand_r(&seed) % WORKERS].thread, SIGUSR1);
        if (fewest_steps() > progress) { /* so the alarm goes off if any one worker hangs */
            progress = fewest_steps();
            alarm(PATIENCE_SECONDS);
        }
    }
    stopping = 1;
    for (unsigned i = 0; i < WORKERS; i++)
        join(workers[i].thread);
    pins_finish();
    assert_int_equal(statistics().watches, WORKERS);
    close_session();
    assert_true(signals_taken > 0);
    printf("%d steps or more in each thread, %d signals\n", fewest_steps(), signals_taken);
}

static void no_release_is_lost_and_nothing_hangs(void **state)
{
    in_child(stress, NULL, PATIENCE_SECONDS);
}

/* LeakSanitizer stops every thread, which can hang under the kernel source while they release. */
RELTAP_API int skips_leak_check(void) __asm__("__lsan_is_turned_off");
int skips_leak_check(void)
{
    return exiting;
}

static void exit_in_the_middle(void *unused)
{
    start_workers();
    await(&workers[0].steps, 20 + rand_r(&seed) % 40);
    exiting = 1;
    while (loading)
        usleep(100);
    exit(0);
}

static void the_process_may_exit_at_any_moment(void **state)
{
    for (unsigned round = 0; round < 10 + seconds / 2; round++, seed++)
        in_child(exit_in_the_middle, NULL, PATIENCE_SECONDS);
}

static int copy_libraries(void **state)
{
    int status = 0;
    for (unsigned i = 0; i < WORKERS && !status; i++)
        status = run_shell("cp '%s' '%s/%u.so'", FIXTURE("releaser"), scratch_dir(), i).status;
    return status;
}

static unsigned setting(const char *name, unsigned fallback)
{
    const char *text = getenv(name);
    return text ? (unsigned)strtoul(text, NULL, 0) : fallback;
}

int main(void)
{
    seconds = setting("RELTAP_STRESS_SECONDS", 1);
    seed = setting("RELTAP_STRESS_SEED", 1);
    printf("RELTAP_STRESS_SECONDS=%u RELTAP_STRESS_SEED=%u\n", seconds, seed);
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_release_is_lost_and_nothing_hangs),
                                       cmocka_unit_test(the_process_may_exit_at_any_moment)};
    return cmocka_run_group_tests(tests, copy_libraries, NULL);
}

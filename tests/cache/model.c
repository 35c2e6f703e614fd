#include "model.h"

enum { LONGEST = 6, HELD = 3 };

char *model_memory;
atomic_uint model_generations[MODEL_PAGES];

/* A program may not release pages that it is passing to the cache, and these locks see to that.
 * They leave it free to release their neighbours, which the same region may cover. */
static pthread_rwlock_t locks[MODEL_PAGES];
static bool mapped[MODEL_PAGES];

struct worker {
    pthread_t thread;
    unsigned index, seed, steps;
    model_check_fn is_fresh;
    const reltap_region *held[HELD];
    unsigned long gets, stale;
};

static char *address_of(size_t index)
{
    return model_memory + index * page;
}

/* Something else may have been mapped in the hole, and then the page stays out of the game. */
static void fill_hole(size_t index)
{
    char *got = mmap(address_of(index), page, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    mapped[index] = got == address_of(index);
    if (!mapped[index] && got != MAP_FAILED)
        munmap(got, page);
}

static size_t mapped_run(size_t first, size_t count)
{
    size_t run = 0;
    while (run < count && mapped[first + run])
        run++;
    return run;
}

static void change(struct worker *worker, size_t first, size_t count)
{
    size_t run = mapped_run(first, count);
    unsigned way = rand_r(&worker->seed) % 4;
    if (run && way == 0)
        map_again(address_of(first), run);
    else if (run && way == 1)
        assert_int_equal(madvise(address_of(first), run * page, MADV_DONTNEED), 0);
    else if (run)
        assert_int_equal(munmap(address_of(first), run * page), 0);
    for (size_t i = first; i < first + count; i++) {
        if (i < first + run) {
            model_generations[i]++;
            mapped[i] = way < 2;
        }
        if (!mapped[i] && (way != 3 || i >= first + run))
            fill_hole(i);
    }
}

static void look_up(struct worker *worker, size_t first, size_t count)
{
    count = mapped_run(first, count);
    if (!count)
        return;
    size_t margin = rand_r(&worker->seed) % 64;
    const reltap_region *region = get(address_of(first) + margin, count * page - 2 * margin,
                                      rand_r(&worker->seed) % 8 ? READ : WRITE);
    worker->gets++;
    worker->stale += !worker->is_fresh(region, first, count, worker->index);
    const reltap_region **slot = &worker->held[rand_r(&worker->seed) % HELD];
    if (*slot)
        put(*slot);
    *slot = region;
}

static void step(struct worker *worker)
{
    size_t count = 1 + rand_r(&worker->seed) % LONGEST;
    size_t first = rand_r(&worker->seed) % (MODEL_PAGES - count + 1);
    unsigned choice = rand_r(&worker->seed) % 1000;
    bool changes = choice < 80;
    for (size_t i = first; i < first + count; i++)
        (changes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&locks[i]);
    (changes ? change : look_up)(worker, first, count);
    for (size_t i = first; i < first + count; i++)
        pthread_rwlock_unlock(&locks[i]);
    if (choice == 997)
        assert_int_equal(reltap_cache_invalidate(rig.cache, address_of(first), count * page), 0);
    else if (choice == 998)
        assert_int_equal(reltap_cache_flush(rig.cache), 0);
    else if (choice == 999)
        statistics();
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (unsigned i = 0; i < worker->steps; i++)
        step(worker);
    for (size_t i = 0; i < HELD; i++)
        if (worker->held[i])
            put(worker->held[i]);
    return NULL;
}

static void check_the_books(unsigned long gets)
{
    for (size_t i = 0; i < MODEL_PAGES; i++) {
        if (mapped[i])
            munmap(address_of(i), page);
        pthread_rwlock_destroy(&locks[i]);
    }
    reltap_cache_statistics now = statistics();
    assert_int_equal(now.hits + now.misses, gets);
    assert_int_equal(now.registrations, now.deregistrations);
    assert_true(now.regions == 0 && now.bytes == 0);
    assert_true(!now.caching || (now.hits && now.merges && now.invalidations));
}

void model_run(model_check_fn is_fresh, unsigned steps)
{
    const char *given = getenv("RELTAP_STRESS_SEED");
    unsigned seed = given ? strtoul(given, NULL, 0) : 1;
    printf("RELTAP_STRESS_SEED=%u\n", seed);
    model_memory = map_pages(MODEL_PAGES);
    for (size_t i = 0; i < MODEL_PAGES; i++) {
        mapped[i] = true;
        pthread_rwlock_init(&locks[i], NULL);
    }
    struct worker workers[MODEL_THREADS];
    for (unsigned i = 0; i < MODEL_THREADS; i++) {
        workers[i] = (struct worker){
            .index = i, .seed = seed * MODEL_THREADS + i, .steps = steps, .is_fresh = is_fresh};
        workers[i].thread = spawn(work, &workers[i]);
    }
    unsigned long gets = 0, stale = 0;
    for (unsigned i = 0; i < MODEL_THREADS; i++) {
        join(workers[i].thread);
        gets += workers[i].gets;
        stale += workers[i].stale;
    }
    assert_int_equal(stale, 0);
    assert_true(gets > steps);
    check_the_books(gets);
}

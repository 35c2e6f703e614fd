/* Living beside other interposers: Open MPI, UCX, and a second copy of reltap. */
#include "adapters/load.h"
#include "harness/listener.h"

#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <reltap/debug.h>

enum side { OURS, THEIRS, SIDES };

static struct adapter monitors[SIDES];
static bool running[SIDES];
static char *_Atomic target;
static atomic_int reports[SIDES];

static void hear_ours(void *address, size_t length)
{
    reports[OURS] += holds(address, length, target);
}

static void hear_theirs(void *address, size_t length)
{
    reports[THEIRS] += holds(address, length, target);
}

/* A renamed copy of the library, as a runtime that bundles its own would have. The shim must be
 * beside it. */
static reltap_session *copy_session;
static reltap_subscription *copy_subscription;
static void *copy;

#define COPY(function) ((__typeof__(&(function)))find(copy, #function))

static void on_copy_event(const reltap_event *event, void *report)
{
    ((release_fn)report)(event->address, event->length);
}

static int start_copy(release_fn report)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/libbundled.so", scratch_dir());
    copy = load(path, RTLD_NOW);
    assert_ptr_not_equal(COPY(reltap_open), reltap_open);
    const reltap_subscribe_options options = {
        sizeof options, RELTAP_EVENT_RELEASE, RELTAP_SUBSCRIBE_WATCHED, 0, on_copy_event, report};
    assert_int_equal(COPY(reltap_open)(NULL, &copy_session), 0);
    return COPY(reltap_subscribe)(copy_session, &options, &copy_subscription);
}

static int watch_copy(void *address, size_t length)
{
    return COPY(reltap_watch)(copy_subscription, address, length);
}

static int stop_copy(void)
{
    return COPY(reltap_close)(copy_session);
}

static int make_copy(void **state)
{
    return run_shell("cd '%s' && cp '%s/lib/libreltap.so.1' libbundled.so && cp "
                     "'%s/lib/libreltap-shim.so.1' .",
                     scratch_dir(), BUILD_DIR, BUILD_DIR)
        .status;
}

static void start(enum side side, const char *name)
{
    if (strcmp(name, "copy") == 0)
        monitors[side] =
            (struct adapter){.start = start_copy, .watch = watch_copy, .stop = stop_copy};
    else if (!adapter_load(&monitors[side], name))
        give_up("the peer %s is not installed, or cannot start even alone", name);
    assert_int_equal(monitors[side].start(side == OURS ? hear_ours : hear_theirs), 0);
    running[side] = true;
}

static void assert_all_running_hear(bool by_free)
{
    char *block = by_free ? malloc(LARGE_BLOCK) : map_pages(1);
    char *address = by_free ? page_above(block + MIB) : block;
    for (enum side side = OURS; side < SIDES; side++) {
        assert_true(!running[side] || monitors[side].watch(address, page) == 0);
        reports[side] = 0;
    }
    target = address;
    if (by_free)
        free(block);
    else
        assert_int_equal(munmap(block, page), 0);
    assert_int_equal(peek(address), -1);
    for (enum side side = OURS; side < SIDES; side++)
        if ((reports[side] > 0) != running[side])
            fail_msg("%s made %d reports of %s", side == OURS ? "reltap" : "the other",
                     reports[side], by_free ? "free" : "munmap");
    target = NULL;
}

static void stop(enum side side)
{
    assert_int_equal(monitors[side].stop(), 0);
    running[side] = false;
}

static void assert_both_ways_heard(void)
{
    assert_all_running_hear(false);
    assert_all_running_hear(true);
}

struct pairing {
    char name[80];
    const char *interposer;
    enum side starts_first, stops_first;
};

static void live_together(void *argument)
{
    const struct pairing *pairing = argument;
    const char *names[SIDES] = {"reltap", pairing->interposer};
    start(pairing->starts_first, names[pairing->starts_first]);
    start(!pairing->starts_first, names[!pairing->starts_first]);
    assert_both_ways_heard();
    stop(pairing->stops_first);
    assert_both_ways_heard();
    stop(!pairing->stops_first);
    assert_both_ways_heard();
    start(OURS, names[OURS]);
    assert_both_ways_heard();
}

static void test_pairing(void **pairing)
{
    in_child(live_together, *pairing, PATIENCE_SECONDS);
}

static int imported_mprotect(void *address, size_t length, int protection)
{
    return mprotect(address, length, protection);
}

static int unseen_mprotect(void *address, size_t length, int protection)
{
    return (int)inline_syscall(SYS_mprotect, (long)address, (long)length, protection, 0, 0, 0);
}

static void a_patcher_that_restores_libc_causes_no_silent_loss(void)
{
    struct snapshot *pristine = take_snapshot("/libc.so", PF_X);
    struct listener *listener = listen_to_watched();
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    restore_code(pristine, imported_mprotect);
    assert_true(hears_large_free(listener));
    assert_true(coverage_of(listener->subscription).cacheable);
}

static void a_loss_that_went_unseen_is_repaired_and_counts_as_a_release_of_everything(void)
{
    struct snapshot *pristine = take_snapshot("/libc.so", PF_X);
    struct listener *listener =
        listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, RELTAP_SUBSCRIBE_WATCHED);
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    char *watched = watched_pages(listener, 1);
    restore_code(pristine, unseen_mprotect);
    assert_true(coverage_of(listener->subscription).cacheable);
    reltap_event gap = only_event(listener, RELTAP_EVENT_RELEASE, watched);
    assert_int_equal(gap.cause, RELTAP_CAUSE_GAP);
    assert_null(gap.address);
    assert_true(gap.flags & RELTAP_FLAG_CONSERVATIVE);
    assert_int_equal(listener->events[0].type, RELTAP_EVENT_COVERAGE_LOST);
    assert_int_equal(statistics().gaps, 1);
    assert_true(hears_large_free(listener));
}

static pid_t add_million(const reltap_link *link)
{
    return ((pid_t(*)(void))link->next)() + 1000000;
}

static void hooks_of_two_copies_stack(enum side removed_first)
{
    const reltap_hook_options options = {
        .size = sizeof options, .symbol = "getppid", .function = (reltap_function)add_million};
    pid_t parent = getppid();
    add_hook(options);
    start(THEIRS, "copy");
    assert_int_equal(COPY(reltap_add_hook)(copy_session, &options, NULL), 0);
    assert_int_equal(getppid(), parent + 2000000);
    for (int closed = 1; closed <= SIDES; closed++, removed_first = !removed_first) {
        if (removed_first == OURS)
            close_session();
        else
            stop(THEIRS);
        assert_int_equal(getppid(), parent + (SIDES - closed) * 1000000);
    }
}

static void the_older_copys_hook_comes_off_first(void)
{
    hooks_of_two_copies_stack(OURS);
}

static void the_newer_copys_hook_comes_off_first(void)
{
    hooks_of_two_copies_stack(THEIRS);
}

static void a_second_copy_starting_is_no_loss(void)
{
    struct listener *listener =
        listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, RELTAP_SUBSCRIBE_WATCHED);
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    start(THEIRS, "copy");
    listen_to_watched();
    assert_int_equal(heard(listener, RELTAP_EVENT_COVERAGE_LOST, NULL), 0);
}

/* The self-test cannot move the break, so only this shows whether brk is heard. */
static void assert_heap_trim_is_heard(struct listener *listener)
{
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    char *block = malloc(8 * MIB), *inside = page_above(block + 7 * MIB);
    assert_true(reltap_watch(listener->subscription, inside, page) >= 0);
    listener->count = 0;
    free(block);
    malloc_trim(0);
    assert_ok(reltap_sync(session()));
    assert_true(releases_of(listener, inside) > 0);
    assert_true(hears_large_free(listener));
}

/* 'r', 'o' and 'u' start reltap, Open MPI and UCX, and 'O' stops Open MPI. */
static void take_steps(void *steps)
{
    struct listener *listener = NULL;
    struct adapter ompi = {0};
    for (const char *step = steps; *step; step++) {
        if (*step == 'r')
            listener = listen_to_watched();
        else if (*step == 'O')
            assert_true(ompi.stop && ompi.stop() == 0);
        else
            start(THEIRS, *step == 'o' ? "ompi" : "ucx");
        if (*step == 'o')
            ompi = monitors[THEIRS];
        if (listener)
            assert_heap_trim_is_heard(listener);
    }
}

static void beside_both_open_mpi_and_ucx_the_heap_is_heard(void **state)
{
    static const char *const orders[] = {"uorO", "ourO", "ouOr", "rouO", "ruoO", "oruO", "uroO"};
    for (size_t i = 0; i < COUNT(orders); i++)
        in_child(take_steps, (void *)orders[i], PATIENCE_SECONDS);
}

static int unmap_unseen(void *address, size_t length)
{
    return (int)inline_syscall(SYS_munmap, (long)address, (long)length, 0, 0, 0, 0);
}

static void divert(void *function, void *to)
{
#if defined(__x86_64__)
    static const uint8_t jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp *0(%rip) */
#else
    static const uint32_t jump[] = {0x58000050, 0xd61f0200}; /* ldr x16, .+8; br x16 */
#endif
    char *start = page_above((char *)function + 1) - page;
    size_t length = (size_t)((char *)function - start) + sizeof jump + sizeof to;
    assert_int_equal(mprotect(start, length, READ_WRITE | PROT_EXEC), 0);
    memcpy(mempcpy(function, jump, sizeof jump), &to, sizeof to);
    __builtin___clear_cache(start, start + length);
    assert_int_equal(mprotect(start, length, PROT_READ | PROT_EXEC), 0);
}

static void a_patcher_that_makes_the_call_itself_causes_no_silent_loss(void)
{
    struct listener *listener = listen_to_watched();
    struct listener *losses =
        listen_to(RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST, RELTAP_SUBSCRIBE_WATCHED);
    need_source(listener->subscription, RELTAP_SOURCE_SITE);
    divert(find(RTLD_DEFAULT, "munmap"), unmap_unseen);
    assert_true(hears_large_free(listener) || heard(losses, RELTAP_EVENT_COVERAGE_LOST, NULL));
    assert_true(!coverage_of(listener->subscription).cacheable || hears_large_free(listener));
}

/* The word in the object that holds one of reltap's stubs for the symbol. */
static void **slot_of(reltap_object object, const char *symbol)
{
    const reltap_debug_block *block = find(RTLD_DEFAULT, "reltap_debug");
    for (char *at = object.address; at < (char *)object.address + object.length; at += page)
        for (void **word = (void **)at, **end = word + (peek(at) < 0 ? 0 : page / sizeof *word);
             word < end; word++)
            for (const reltap_debug_route *route = block->routes; route; route = route->next)
                if (*word == (void *)route->stub && strcmp(route->symbol, symbol) == 0)
                    return word;
    abort();
}

static void asking_for_coverage_takes_back_one_librarys_slot(void)
{
    setenv("RELTAP_SOURCES", "reloc", 1);
    int (*unmap)(void *, size_t) = find(load(FIXTURE("releaser"), RTLD_NOW), "unmap");
    struct listener *listener = listen_to_watched();
    void **slot = slot_of(object_at(unmap), "munmap");
    assert_int_equal(mprotect(page_above(slot + 1) - page, page, READ_WRITE), 0);
    *slot = unmap_unseen;
    assert_true(coverage_of(listener->subscription).ways & RELTAP_WAY_IMPORTED);
    char *address = watched_pages(listener, 1);
    listener->count = 0;
    assert_int_equal(unmap(address, page), 0);
    assert_int_equal(releases_of(listener, address), 1);
}

int main(void)
{
    static const char *const interposers[] = {"ompi", "ucx", "ucx-got", "copy"};
    static struct pairing pairings[4 * COUNT(interposers)];
    struct CMUnitTest tests[COUNT(pairings)];
    for (size_t i = 0; i < COUNT(pairings); i++) {
        struct pairing *pairing = &pairings[i];
        *pairing = (struct pairing){"", interposers[i / 4], i / 2 % 2, i % 2};
        snprintf(pairing->name, sizeof pairing->name, "%s_starts_%s_and_stops_%s",
                 pairing->interposer, pairing->starts_first == THEIRS ? "first" : "last",
                 pairing->stops_first == THEIRS ? "first" : "last");
        tests[i] = (struct CMUnitTest){pairing->name, test_pairing, NULL, NULL, pairing};
    }
    const struct CMUnitTest others[] = {
        isolated(a_patcher_that_restores_libc_causes_no_silent_loss),
        isolated(a_loss_that_went_unseen_is_repaired_and_counts_as_a_release_of_everything),
        isolated(the_older_copys_hook_comes_off_first),
        isolated(the_newer_copys_hook_comes_off_first),
        cmocka_unit_test(beside_both_open_mpi_and_ucx_the_heap_is_heard),
        isolated(a_second_copy_starting_is_no_loss),
        isolated(a_patcher_that_makes_the_call_itself_causes_no_silent_loss),
        isolated(asking_for_coverage_takes_back_one_librarys_slot),
    };
    return cmocka_run_group_tests(tests, make_copy, NULL) +
           cmocka_run_group_tests(others, NULL, NULL);
}

#include "uses.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/wait.h>

static void (*hardship)(bool on);

static void set_hardship(bool on)
{
    if (hardship)
        hardship(on);
}

static bool succeeded(int result, const char *call)
{
    set_hardship(false);
    if (result < 0 && (!hardship || !*reltap_error()))
        fail_msg("%s gave %d: \"%s\"", call, result, reltap_error());
    return result >= 0;
}

#define TRY(call) (set_hardship(true), succeeded(call, #call))
#define HARD(statement) (set_hardship(true), (void)(statement), set_hardship(false))

/* Ending something cannot fail. */
#define END(call) assert_true(TRY(call))

/* ---- Releases ---- */

static _Atomic uintptr_t expected;
static atomic_bool was_heard, was_lost;
static reltap_subscription *watcher;
static reltap_coverage coverage;

static void on_release(const reltap_event *event, void *data)
{
    if (event->type == RELTAP_EVENT_COVERAGE_LOST)
        was_lost = true;
    else if (holds(event->address, event->length, (void *)expected))
        was_heard = true;
}

static bool ask_coverage(void)
{
    coverage = (reltap_coverage){.size = sizeof coverage};
    was_lost = false;
    if (!TRY(reltap_get_coverage(watcher, &coverage)))
        return false;
    assert_true(coverage.cacheable || coverage.reason[0]);
    if (!hardship && !(coverage.ways & RELTAP_WAY_IMPORTED))
        fail_msg("coverage has not come back: %s", coverage.reason);
    return true;
}

static bool start_watching(reltap_session *session)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events =
                                                  RELTAP_EVENT_RELEASE | RELTAP_EVENT_COVERAGE_LOST,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED,
                                              .callback = on_release};
    return TRY(reltap_subscribe(session, &options, &watcher)) && ask_coverage();
}

/* Has `release` let go of a watched page. If coverage claims that way, the release must be heard.
 */
static void check_release(reltap_session *session, uint32_t way, char *address,
                          void (*release)(char *address))
{
    bool watched = TRY(reltap_watch(watcher, address, page));
    was_heard = false;
    expected = (uintptr_t)address;
    release(address);
    bool synced = TRY(reltap_sync(session));
    if (watched && synced && coverage.ways & way && !was_heard && !was_lost)
        fail_msg("a release of the way %#x was lost in silence", way);
    if (watched)
        END(reltap_unwatch(watcher, address, page));
    if (was_lost)
        ask_coverage();
}

static void by_munmap(char *address)
{
    HARD(munmap(address, page));
}

static void by_instruction(char *address)
{
    HARD(inline_syscall(SYS_munmap, (long)address, (long)page, 0, 0, 0, 0));
}

static char *block;

static void by_free(char *address)
{
    HARD(free(block));
}

static void by_shmdt(char *address)
{
    HARD(shmdt(address));
}

static int file;

static void by_truncating(char *address)
{
    HARD(assert_int_equal(ftruncate(file, 0), 0));
    munmap(address, page);
    close(file);
}

static void watch_each_way(reltap_session *session)
{
    if (!start_watching(session))
        return;
    check_release(session, RELTAP_WAY_IMPORTED, map_pages(1), by_munmap);
    check_release(session, RELTAP_WAY_INLINE, map_pages(1), by_instruction);
    block = malloc(LARGE_BLOCK);
    check_release(session, RELTAP_WAY_ALLOCATOR, page_above(block), by_free);

    int segment = shmget(IPC_PRIVATE, page, 0600);
    char *attached = shmat(segment, NULL, 0);
    assert_int_equal(shmctl(segment, IPC_RMID, NULL), 0);
    check_release(session, RELTAP_WAY_IMPORTED, attached, by_shmdt);

    assert_int_equal(ftruncate(file = memfd_create("faults", 0), (off_t)page), 0);
    check_release(session, RELTAP_WAY_FILE, mmap(NULL, page, READ_WRITE, MAP_SHARED, file, 0),
                  by_truncating);
    END(reltap_unsubscribe(watcher));
}

static int (*library_unmap)(void *, size_t);

static void by_library(char *address)
{
    HARD(library_unmap(address, page));
}

static void watch_a_later_library(reltap_session *session)
{
    void *library = NULL;
    if (start_watching(session))
        HARD(library = dlopen(FIXTURE("releaser"), RTLD_NOW));
    if (!library)
        return;
    HARD(library_unmap = dlsym(library, "unmap"));
    check_release(session, RELTAP_WAY_IMPORTED, map_pages(1), by_library);
    HARD(dlclose(library));
}

static void watch_across_fork(reltap_session *session)
{
    char *address = map_pages(1);
    int status = 0;
    pid_t child = -1;
    if (start_watching(session) && TRY(reltap_watch(watcher, address, page)))
        HARD(child = fork());
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        check_release(session, RELTAP_WAY_INLINE, address, by_instruction);
        check_release(session, RELTAP_WAY_IMPORTED, map_pages(1), by_munmap);
        END(reltap_close(session));
        _exit(0);
    }
    if (child < 0) {
        munmap(address, page);
        return;
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    check_release(session, RELTAP_WAY_IMPORTED, address, by_munmap);
}

/* ---- Hooks and allocation ---- */

static int calls;

static pid_t on_getppid(const reltap_link *link)
{
    calls++;
    return ((pid_t(*)(void))link->next)();
}

static void on_call(reltap_call *call, void *data)
{
    calls++;
}

static void hook_both_ways(reltap_session *session)
{
    const reltap_hook_options typed = {.size = sizeof typed,
                                       .symbol = "getppid",
                                       .function = (reltap_function)on_getppid,
                                       .callers = "test_faults_*"};
    reltap_signature_options by_signature = {
        .size = sizeof by_signature, .signature = "pid_t getppid(void)", .before = on_call};
    reltap_hook *first = NULL;
    int added = TRY(reltap_add_hook(session, &typed, &first));
    added += TRY(reltap_add_signature_hook(session, &by_signature, NULL));
    added -= first != NULL;
    END(reltap_remove_hook(first));
    added += TRY(reltap_add_hook(session, &typed, NULL));
    calls = 0;
    HARD(getppid());
    assert_int_equal(calls, added);

    by_signature.signature = "ssize_t read(int, ptr, size_t)";
    by_signature.flags = RELTAP_HOOK_ALIASES;
    added = TRY(reltap_add_signature_hook(session, &by_signature, NULL));
    long (*checked)(int, void *, size_t, size_t) = find(RTLD_DEFAULT, "__read_chk");
    calls = 0;
    HARD(checked(-1, &calls, 1, 1));
    assert_int_equal(calls, added);

    by_signature.signature = "pid_t vfork(void)";
    HARD(assert_true(reltap_add_signature_hook(session, &by_signature, NULL) < 0));
}

static void on_allocation(const reltap_event *event, void *data)
{
    calls++;
}

static void hear_allocations(reltap_session *session)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_ALLOCATE | RELTAP_EVENT_FREE,
                                              .callback = on_allocation};
    bool subscribed = TRY(reltap_subscribe(session, &options, NULL));
    calls = 0;
    free(malloc(1));
    assert_int_equal(calls, subscribed ? 2 : 0);
}

static void align_blocks(reltap_session *session)
{
    (void)TRY(reltap_request_alignment(session, 4096, 8192, NULL));
    HARD(block = malloc(8192));
    assert_true(hardship || (uintptr_t)block % 4096 == 0);
    HARD(free(block));
}

/* ---- The cache and plugins ---- */

static atomic_int registered;
static uint64_t generation;

static int pin(reltap_region *region, void *data)
{
    region->key = generation;
    registered++;
    return 0;
}

static void unpin(const reltap_region *region, void *data)
{
    registered--;
}

static void cache_regions(reltap_session *session)
{
    const reltap_cache_options options = {.size = sizeof options,
                                          .flags = RELTAP_CACHE_DRAIN_THREAD,
                                          .register_region = pin,
                                          .deregister_region = unpin};
    reltap_cache *cache;
    if (!TRY(reltap_cache_open(session, &options, &cache)))
        return;
    char *address = map_pages(4);
    for (size_t round = 0; round < 6; round++) {
        const reltap_region *region;
        if (TRY(reltap_cache_get(cache, address, (round % 2 + 1) * page, 1, &region))) {
            assert_int_equal(region->key, generation);
            END(reltap_cache_put(cache, region));
        }
        if (round % 2) {
            HARD(madvise(address, 4 * page, MADV_DONTNEED));
            generation++;
        }
    }
    END(reltap_cache_close(cache));
    munmap(address, 4 * page);
    assert_int_equal(registered, 0);
}

static void use_plugin(reltap_session *session, const char *start)
{
    char spec[512];
    reltap_plugin *plugin;
    snprintf(spec, sizeof spec, "%sfile=%s/output", start, scratch_dir());
    if (!TRY(reltap_load_plugin(session, spec, &plugin)))
        return;
    char *address = map_pages(1);
    HARD(munmap(address, page));
    HARD(block = malloc(100));
    HARD(free(block));
    END(reltap_unload_plugin(plugin));
}

static void load_stats(reltap_session *session)
{
    use_plugin(session, "stats:");
}

static void load_trace(reltap_session *session)
{
    use_plugin(session, "trace:call=int munmap(ptr, size_t),");
}

static void load_heap(reltap_session *session)
{
    use_plugin(session, "heap:");
}

const struct use uses[USES] = {
    {"watching", "auto", watch_each_way},
    {"watching with all sources", "all", watch_each_way},
    {"watching by relocations", "reloc", watch_each_way},
    {"a later library", "auto", watch_a_later_library},
    {"a later library, by relocations", "reloc", watch_a_later_library},
    {"fork", "all", watch_across_fork},
    {"hooks", "auto", hook_both_ways},
    {"allocation events", "reloc", hear_allocations},
    {"alignment", "auto", align_blocks},
    {"the cache", "auto", cache_regions},
    {"the cache with all sources", "all", cache_regions},
    {"stats", "auto", load_stats},
    {"trace", "auto", load_trace},
    {"heap", "auto", load_heap},
};

void run_use(const struct use *use, void (*given)(bool on))
{
    const reltap_session_options options = {.size = sizeof options, .sources = use->sources};
    reltap_session *opened;
    hardship = given;
    if (!TRY(reltap_open(&options, &opened)))
        return;
    use->body(opened);
    END(reltap_close(opened));
}

int run_trial(void (*trial)(const struct use *use), const struct use *use)
{
    int status = -1;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        /* So that a failed assertion ends the child, and does not go on to the next test. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        alarm(PATIENCE_SECONDS);
        trial(use);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

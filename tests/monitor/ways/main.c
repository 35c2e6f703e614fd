/* Usage: test_monitor_ways [SETTING [PATTERN]]
 * Every way of releasing is heard if the coverage says that it will be, and the coverage is what
 * the setting should give. */
#include "../denial.h"
#include "ways.h"

enum {
    BY_RELOC = RELTAP_WAY_IMPORTED | RELTAP_WAY_ALLOCATOR | RELTAP_WAY_FILE,
    BY_SITE = BY_RELOC | RELTAP_WAY_LIBC,
    BY_ALL = BY_SITE | RELTAP_WAY_INLINE,
};
enum { RELOC = RELTAP_SOURCE_RELOC, SITE = RELTAP_SOURCE_SITE, KERNEL = RELTAP_SOURCE_KERNEL };

static const struct setting {
    const char *name, *variable;
    unsigned denials;
    bool watching;
    uint32_t sources, ways, may_be_late;
    bool cacheable;
} settings[] = {
    {"default", "auto", 0, true, RELOC | SITE, BY_SITE, 0, true},
    {"all", "all", 0, true, RELOC | SITE | KERNEL, BY_ALL, RELTAP_WAY_INLINE, true},
    {"reloc", "reloc", 0, true, RELOC, BY_RELOC, 0, false},
    {"unwatched", "auto", 0, false, RELOC | SITE, BY_SITE & ~RELTAP_WAY_FILE, 0, true},
    {"no_code", "auto", DENY_CODE, true, RELOC | KERNEL, BY_ALL, BY_ALL & ~BY_RELOC, true},
    {"no_userfaultfd", "all", DENY_USERFAULTFD | DENY_MEMBARRIER, true, RELOC | SITE, BY_SITE, 0,
     true},
    {"nothing_allowed", "auto", DENY_CODE | DENY_USERFAULTFD | DENY_MEMBARRIER, true, RELOC,
     BY_RELOC, 0, false},
};
static const struct setting *setting = settings;

static void coverage_is_what_the_setting_should_give(void)
{
    if ((setting->sources & KERNEL) && !have_userfaultfd())
        give_up("userfaultfd with write protection is not available");
    struct listener *listener = setting->watching ? listen_to_watched() : listen_to_releases();
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_int_equal(coverage.sources, setting->sources);
    assert_int_equal(coverage.ways & setting->ways, setting->ways);
    assert_int_equal(coverage.late & ~setting->may_be_late, 0);
    assert_int_equal(coverage.cacheable, setting->cacheable);
    if (setting->denials || !setting->cacheable)
        assert_string_not_equal(coverage.reason, "");
}

enum { MAX_TESTS = 256 };
static struct CMUnitTest tests[MAX_TESTS];
static struct trial {
    char name[96];
    const struct way *way;
    enum route route;
} trials[MAX_TESTS];
static size_t count;

static void run_trial(void **state)
{
    const struct trial *trial = *state;
    route = trial->route;
    judge(trial->way);
}

static void add_trials(const struct way *ways, enum route by)
{
    static const char *const suffixes[ROUTES] = {"", "_through_syscall", "_through_dlsym"};
    for (const struct way *way = ways; way->name; way++, count++) {
        assert_true(count < MAX_TESTS);
        struct trial *trial = &trials[count];
        *trial = (struct trial){.way = way, .route = by};
        snprintf(trial->name, sizeof trial->name, "%s%s", way->name, suffixes[by]);
        tests[count] = (struct CMUnitTest){trial->name, run_trial, NULL, NULL, trial};
    }
}

int main(int argc, char **argv)
{
    while (argc > 1 && strcmp(setting->name, argv[1]) != 0)
        assert_true(++setting < settings + COUNT(settings));
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    setenv("RELTAP_SOURCES", setting->variable, 1);
    deny(setting->denials);
    scratch_dir();
    judge_prepare(setting->watching);
    tests[count++] = isolated(coverage_is_what_the_setting_should_give);
    add_trials(library_ways, BY_NAME);
    /* A preloaded allocator makes no difference to the other routes. */
    for (enum route by = BY_NAME; by < (getenv("LD_PRELOAD") ? BY_NUMBER : ROUTES); by++) {
        add_trials(memory_ways, by);
        add_trials(file_ways, by);
    }
    return _cmocka_run_group_tests("ways", tests, count, NULL, NULL);
}

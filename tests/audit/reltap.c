/* patch-audit pid on processes that use reltap. */
#include <unistd.h>

#include "audit/harness.h"

#define EMBED " open:" FIXTURE("audit_embedder") " call:subscribe"
#define COPY "processes.0.reltap.0"

static void reltaps_own_patches_are_no_findings(void **state)
{
    pid_t pid = start("exec ./subject" EMBED " open:./vandal.so apart:./vandal.so");
    json_t *report = audit(0, AUDIT " pid --code all %d", pid), *entries = at(report, ENTRIES);
    assert_matches(entries,
                   "object=*/vandal.so;symbol=munmap;state=reltap;chain.0=reltap;"
                   "target.object=*/libc[.-]*",
                   2);
    assert_some_match(entries, "kind=code;object=*/libc[.-]*;symbol=munmap;state=reltap");
    assert_some_match(entries, "kind=code;object=*/ld-*;symbol=munmap;state=reltap");
    assert_int_equal(count_matches(entries, "kind=code;state=reltap"),
                     json_integer_value(at(report, COPY ".counters.sites")));
    assert_matches(at(report, "processes.0.reltap"),
                   "library=*/libreltap.so*;coverage.cacheable=true;coverage.sources=*site*;"
                   "counters.subscriptions=1;subscriptions.0.owner=embedder;in_callback=[]",
                   1);
}

static void a_closed_session_leaves_nothing(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so" EMBED " call:close_session");
    assert_matches(at(audit(0, AUDIT " pid --code all %d", pid), ENTRIES), "kind=*", 0);
}

static void hooks_are_named_by_plugin_in_their_order(void **state)
{
    pid_t pid = start("exec ./subject" EMBED " call:hook_getpid call:load_plugins");
    json_t *report = audit(0, AUDIT " pid %d", pid);
    assert_matches(at(report, ENTRIES),
                   "object=*embedder.so;symbol=getpid;chain=[\"embedder\",\"trace\"]", 1);
    assert_matches(at(report, COPY ".plugins"), "name=trace;state=active;path=*/trace.so", 1);
    assert_matches(at(report, COPY ".plugins"), "name=align;state=active", 1);
    assert_contains(must("COLUMNS=200 " AUDIT " pid %d", pid), "embedder > trace > libc");
}

static void a_program_under_run_is_clean(void **state)
{
    pid_t pid = start("exec " AUDIT " run --plugin stats:file=/dev/null -- ./subject");
    json_t *report = audit(0, AUDIT " pid --code all %d", pid);
    assert_matches(at(report, COPY ".plugins"), "name=stats", 1);
    assert_some_match(at(report, ENTRIES), "symbol=munmap;state=reltap");
}

static void a_thread_inside_a_callback_is_shown(void **state)
{
    pid_t pid = start("exec ./subject" EMBED " call:hang_in_callback");
    json_t *report = audit(0, AUDIT " pid %d", pid);
    assert_matches(at(report, COPY ".in_callback"), "owner=embedder;depth=1", 1);
    long long thread = json_integer_value(at(report, COPY ".in_callback.0.thread"));
    assert_int_not_equal(thread, pid);
    must("test -d /proc/%d/task/%lld", pid, thread);
    assert_true(json_integer_value(at(report, COPY ".counters.deliveries")) > 0);
    assert_contains(must(AUDIT " pid %d", pid), "INSIDE A CALLBACK");
}

static void a_thread_in_another_pid_namespace_has_our_name_for_it(void **state)
{
    const char *unshare = geteuid() ? "unshare -rpf" : "unshare -pf";
    if (run_shell("%s true", unshare).status != 0)
        skip_because("no pid namespace can be made here");
    pid_t pid = start("exec %s ./subject" EMBED " call:hang_in_callback", unshare);
    json_t *inner = at(audit(0, AUDIT " pid --tree %d", pid), "processes.1");
    must("test -d /proc/%lld/task/%lld", json_integer_value(at(inner, "pids.0")),
         json_integer_value(at(inner, "reltap.0.in_callback.0.thread")));
}

static void two_copies_are_both_read(void **state)
{
    pid_t pid = start("exec ./subject" EMBED " apart:" FIXTURE("audit_embedder") " call:subscribe");
    json_t *report = audit(0, AUDIT " pid --code all %d", pid);
    assert_matches(at(report, "processes.0.reltap"), "counters.subscriptions=1", 2);
}

static void a_foreign_hook_beneath_reltaps_is_found(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:hook_slot" EMBED);
    json_t *entries = at(audit(1, AUDIT " pid %d", pid), ENTRIES);
    assert_matches(entries, "finding=foreign-patch;chain.0=reltap;target.symbol=vandal_hook", 1);
    assert_matches(entries, "symbol=munmap;finding=two-hookers", 1);
}

static void reltap_is_deaf_where_its_slot_was_taken(void **state)
{
    pid_t pid =
        start("RELTAP_SOURCES=reloc exec ./subject" EMBED " open:./vandal.so call:hook_slot");
    assert_matches(at(audit(1, AUDIT " pid %d", pid), ENTRIES),
                   "symbol=munmap;deaf=[\"reltap\"];cure=null", 1);
}

static void reltap_is_not_deaf_beside_code_patchers(void **state)
{
    static const char *const interposers[] = {ADAPTER("ucx"), ADAPTER("ompi")};
    for (size_t i = 0; i < 2 * sizeof interposers / sizeof *interposers; i++) {
        need_file(interposers[i / 2]);
        pid_t pid = start("exec ./subject %s global:%s call:adapter_start %s", i % 2 ? EMBED : "",
                          interposers[i / 2], i % 2 ? "" : EMBED);
        json_t *entries = at(audit(0, AUDIT " pid --fail-on deaf-hooker %d", pid), ENTRIES);
        assert_matches(entries, "kind=conflict;symbol=munmap;hookers=*reltap*", 1);
        assert_matches(entries, "kind=code;state=foreign;hooker=null", 0);
        assert_matches(entries, "state=un*", 0);
        assert_matches(entries, "kind=conflict;symbol=dlclose", 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reltaps_own_patches_are_no_findings),
        cmocka_unit_test(a_closed_session_leaves_nothing),
        cmocka_unit_test(hooks_are_named_by_plugin_in_their_order),
        cmocka_unit_test(a_program_under_run_is_clean),
        cmocka_unit_test(a_thread_inside_a_callback_is_shown),
        cmocka_unit_test(a_thread_in_another_pid_namespace_has_our_name_for_it),
        cmocka_unit_test(two_copies_are_both_read),
        cmocka_unit_test(a_foreign_hook_beneath_reltaps_is_found),
        cmocka_unit_test(reltap_is_deaf_where_its_slot_was_taken),
        cmocka_unit_test(reltap_is_not_deaf_beside_code_patchers),
    };
    return cmocka_run_group_tests(tests, build_subject, stop);
}

/* patch-audit pid --baseline. */
#include "audit/harness.h"

#define VERSION_1 SOURCE_DIR "/tests/audit/reports/version-1.json"

static void save(pid_t pid, const char *options)
{
    must(AUDIT " pid --format json --fail-on none %s %d >before.json", options, pid);
}

static json_t *changes(int status, pid_t pid)
{
    return at(audit(status, AUDIT " pid --baseline before.json %d", pid), ENTRIES);
}

static void an_overwritten_slot_is_the_only_change(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:hook_libc_code");
    save(pid, "--all");
    assert_matches(changes(0, pid), "kind=*", 0);
    tell("call:hook_slot");
    json_t *entries = changes(1, pid);
    assert_matches(entries, "change=new;symbol=munmap;target.symbol=vandal_hook", 1);
    assert_matches(entries, "kind=*", 1);
}

static void load_addresses_do_not_matter(void **state)
{
    static const char steps[] = "open:./vandal.so call:hook_libc_code call:point_at_heap";
    save(start("exec ./subject %s", steps), "");
    assert_matches(changes(0, start("exec ./subject open:libm.so.6 %s", steps)), "kind=*", 0);
}

static void binding_a_lazy_slot_is_no_change(void **state)
{
    must("cc -shared -fPIC -DEXPORTED -Dmunmap=dlopen -Drelease=dlmopen src/calls.c -o preload.so");
    pid_t pid = start("LD_PRELOAD=./preload.so exec ./subject");
    save(pid, "");
    must("grep -q '\"preload\"' before.json");
    tell("open:anything");
    assert_matches(changes(0, pid), "kind=*", 0);
}

static void an_undone_patch_is_a_change_but_no_finding(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:hook_slot call:scribble_on_own_code");
    save(pid, "--code all");
    tell("call:swap_within_libc");
    assert_matches(changes(1, pid), "kind=*", 1);
    tell("call:unhook_slot");
    json_t *entries = changes(0, pid);
    assert_matches(entries, "change=gone;symbol=munmap;finding=null", 1);
    assert_matches(entries, "kind=*", 1);
    assert_contains(must(AUDIT " pid --baseline before.json %d", pid), "gone: foreign");
}

/* That file is never to be edited or made anew. */
static void a_version_1_report_still_opens(void **state)
{
    pid_t pid = start("exec ./subject");
    must("cp " VERSION_1 " before.json");
    json_t *entries = changes(0, pid);
    assert_matches(entries, "change=gone;kind=slot;symbol=munmap;target.symbol=vandal_hook", 1);
    assert_matches(entries, "change=gone;kind=relro", 1);
    assert_some_match(entries, "change=gone;kind=conflict;deaf.0=UCX");
    assert_some_match(entries, "change=gone;state=reltap;chain.0=embedder");
    assert_contains(must(AUDIT " pid --baseline before.json %d", pid), "vandal.so vandal_hook");
}

static void a_file_that_is_no_baseline_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"sed 's/\"schema_version\": 1/\"schema_version\": 2/' " VERSION_1, "*version 2*newer*"},
        {"head -c 500 " VERSION_1, "not JSON*: line *"},
        {"sed 's/\"entries\"/\"other\"/' " VERSION_1, "*damaged"},
        {"sed 's/vandal_hook/\\\\u001b[2J/' " VERSION_1, "*damaged"},
        {"sed 's/\"baseline\": null/\"baseline\": \"x\"/' " VERSION_1, "lists only changes*"},
        {AUDIT " file --format json subject", "not a report of*"},
        {"rm before.json", "No such file*"},
    };
    pid_t pid = start("exec ./subject");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char pattern[128];
        snprintf(pattern, sizeof pattern, "subject=before.json;cause=%s", cases[i][1]);
        must("%s >before.json", cases[i][0]);
        assert_matches(at(audit(2, AUDIT " pid --baseline before.json %d", pid), "errors"), pattern,
                       1);
    }
}

static void a_baseline_reads_alike_however_it_was_saved_or_named(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:hook_slot");
    save(pid, "");
    must("{ printf '\\357\\273\\277'; sed 's/$/\\r/' before.json; } >saved.json");
    audit(0, AUDIT " pid --baseline saved.json %d", pid);
    audit(0, "HOME=$PWD " AUDIT " pid --baseline=~/saved.json %d", pid);
    audit(0, "cat saved.json | " AUDIT " pid --baseline - %d", pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overwritten_slot_is_the_only_change),
        cmocka_unit_test(load_addresses_do_not_matter),
        cmocka_unit_test(binding_a_lazy_slot_is_no_change),
        cmocka_unit_test(an_undone_patch_is_a_change_but_no_finding),
        cmocka_unit_test(a_version_1_report_still_opens),
        cmocka_unit_test(a_file_that_is_no_baseline_is_refused),
        cmocka_unit_test(a_baseline_reads_alike_however_it_was_saved_or_named),
    };
    return cmocka_run_group_tests(tests, build_subject, stop);
}

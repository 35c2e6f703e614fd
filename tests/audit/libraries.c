/* patch-audit pid on libraries that were preloaded, that audit, or that make system calls. */
#include "audit/harness.h"

#define RUN "exec " AUDIT " run --plugin stats:file=/dev/null --"

static int build_libraries(void **state)
{
    int result = build_subject(state);
    must("cc -shared -fPIC src/calls.c -o idle.so; cp idle.so other.so;"
         "cc -shared -fPIC -O2 -DINLINE src/calls.c -o inline.so;"
         "echo 'unsigned la_version(unsigned version) { return version; }' >auditor.c;"
         "cc -shared -fPIC auditor.c -o auditor.so");
    return result;
}

static json_t *entries_of(int status, const char *options, pid_t pid)
{
    return at(audit(status, AUDIT " pid %s %d", options, pid), ENTRIES);
}

static void a_preloaded_library_fails_only_on_request(void **state)
{
    entries_of(0, "--fail-on preload", start("exec ./subject open:./idle.so apart:./other.so"));
    pid_t pid = start("LD_PRELOAD=./idle.so exec ./subject");
    assert_matches(entries_of(0, "--fail-on any", pid),
                   "object=*/idle.so;state=preloaded;finding=null", 1);
    assert_matches(entries_of(1, "--fail-on any,preload", pid), "finding=preload", 1);
}

static void a_preloaded_library_is_found_however_it_came(void **state)
{
    must("cc -D_GNU_SOURCE src/subject.c -o needy -ldl -pthread -Wl,--no-as-needed ./idle.so");
    entries_of(0, "--fail-on preload", start("exec ./needy"));
    assert_matches(entries_of(1, "--fail-on preload", start("LD_PRELOAD=./idle.so exec ./needy")),
                   "finding=preload", 1);
    if (run_shell(LOADER_OF("subject") " --preload ./idle.so ./subject </dev/null").status == 0)
        entries_of(1, "--fail-on preload",
                   start("exec " LOADER_OF("subject") " --preload ./idle.so ./subject"));
}

static void an_auditing_library_counts_as_preloaded(void **state)
{
    pid_t pid = start("LD_AUDIT=./auditor.so exec ./subject open:./vandal.so");
    assert_matches(entries_of(0, "", pid), "object=*/auditor.so;state=auditing", 1);
    assert_matches(entries_of(1, "--fail-on preload", pid), "finding=preload", 1);
}

static void against_a_baseline_only_a_new_one_fails(void **state)
{
    static const char options[] = "--fail-on preload --baseline before.json";
    must(AUDIT " pid --format json %d >before.json", start("LD_PRELOAD=./idle.so exec ./subject"));
    entries_of(0, options, start("LD_PRELOAD=./idle.so exec ./subject"));
    json_t *entries =
        entries_of(1, options, start("LD_PRELOAD=./idle.so:./other.so exec ./subject"));
    assert_matches(entries, "object=*/other.so;change=new;finding=preload", 1);
    assert_matches(entries, "kind=*", 1);
}

static void a_baseline_that_lists_no_libraries_still_serves(void **state)
{
    pid_t pid = start("LD_PRELOAD=./idle.so exec ./subject open:./inline.so");
    json_t *report = audit(0, AUDIT " pid %d", pid);
    json_object_del(at(report, "processes.0"), "looked_for");
    json_array_clear(at(report, ENTRIES));
    assert_int_equal(json_dump_file(report, "old.json", 0), 0);
    assert_matches(entries_of(0, "--fail-on preload --baseline old.json", pid), "kind=*", 0);
    pid = start("LD_PRELOAD=./other.so exec ./subject");
    assert_matches(entries_of(0, "--baseline old.json", pid), "kind=*", 0);
    entries_of(1, "--fail-on preload --baseline old.json", pid);
}

static void an_inline_release_is_pointed_out_with_the_command_that_hears_it(void **state)
{
    pid_t pid = start(RUN " ./subject open:./inline.so");
    json_t *entries = entries_of(0, "--tree", pid);
    assert_matches(entries, "object=*/inline.so;symbol=munmap;state=missed;cure=*run --mpi", 1);
    assert_matches(entries, "kind=inline", 1);
    assert_matches(entries_of(1, "--fail-on inline-syscall", pid), "finding=inline-syscall", 1);
    const char *text = must(AUDIT " pid %d", pid);
    assert_contains(text, "run --mpi");
    assert_fits_80_columns(text);
}

static void a_site_hears_an_inline_release(void **state)
{
    pid_t pid =
        start("exec ./subject open:./inline.so open:" FIXTURE("audit_embedder") " call:subscribe");
    json_t *entries = entries_of(0, "--fail-on any,inline-syscall", pid);
    assert_matches(entries, "kind=inline;state=heard", 1);
    assert_matches(entries, "kind=code;object=*/inline.so;state=foreign", 0);
}

static void the_kernel_source_hears_an_inline_release(void **state)
{
    pid_t pid = start("RELTAP_SOURCES=all exec ./subject open:./inline.so open:" FIXTURE(
        "audit_embedder") " call:subscribe");
    if (!count_matches(at(audit(0, AUDIT " pid %d", pid), "processes.0.reltap"),
                       "coverage.sources=*kernel*"))
        skip_because("userfaultfd with write protection is not available");
    assert_matches(entries_of(0, "--fail-on inline-syscall", pid), "kind=inline;state=heard", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_preloaded_library_fails_only_on_request),
        cmocka_unit_test(a_preloaded_library_is_found_however_it_came),
        cmocka_unit_test(an_auditing_library_counts_as_preloaded),
        cmocka_unit_test(against_a_baseline_only_a_new_one_fails),
        cmocka_unit_test(a_baseline_that_lists_no_libraries_still_serves),
        cmocka_unit_test(an_inline_release_is_pointed_out_with_the_command_that_hears_it),
        cmocka_unit_test(a_site_hears_an_inline_release),
        cmocka_unit_test(the_kernel_source_hears_an_inline_release),
    };
    return cmocka_run_group_tests(tests, build_libraries, stop);
}

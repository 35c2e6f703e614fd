/* patch-audit pid on the vandal's patches, and on processes that are hard to read. */
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/harness.h"

#if defined(__x86_64__)
#define BREAKPOINT "\xcc"
#elif defined(__aarch64__)
#define BREAKPOINT "\x00\x00\x20\xd4"
#endif

#define HOOKED_SLOT                                                                      \
    "kind=slot;object=*/vandal.so;symbol=munmap;finding=foreign-patch;hooker=vandal.so;" \
    "target.symbol=vandal_hook"

static void assert_only_entry(const char *step, const char *pattern)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:%s", step);
    json_t *entries = at(audit(1, AUDIT " pid %d", pid), ENTRIES);
    assert_matches(entries, pattern, 1);
    assert_matches(entries, "kind=*", 1);
}

static void an_overwritten_slot_is_named(void **state)
{
    assert_only_entry("hook_slot", HOOKED_SLOT);
}

static void a_trampoline_is_followed(void **state)
{
    assert_only_entry("hook_through_trampoline", HOOKED_SLOT);
}

static void another_function_of_the_right_library_is_a_patch(void **state)
{
    assert_only_entry("swap_within_libc", "symbol=munmap;state=foreign;target.symbol=mlock");
    assert_only_entry("swap_ifunc", "symbol=strlen;state=foreign;target.symbol=atoi");
}

static void going_round_a_preloaded_library_is_a_patch(void **state)
{
    need_library("libjemalloc.so.2");
    pid_t pid = start("LD_PRELOAD=libjemalloc.so.2:./vandal.so exec ./subject open:./vandal.so "
                      "call:bypass_preload");
    assert_matches(at(audit(1, AUDIT " pid %d", pid), ENTRIES),
                   "symbol=malloc;finding=foreign-patch;target.object=*/libc[.-]*", 1);
}

static void slots_that_lead_to_no_object_are_findings(void **state)
{
    assert_only_entry("point_at_nothing", "finding=unmapped-target;target.address=0x1230");
    assert_only_entry("point_at_heap", "finding=unknown-target;target.mapping=rw-p*");
}

static void writable_relro_is_a_finding(void **state)
{
    assert_only_entry("leave_relro_writable",
                      "kind=relro;object=*/vandal.so;finding=writable-relro;permissions=rw-p");
}

static void a_jump_in_libc_is_followed(void **state)
{
    assert_only_entry("hook_libc_code", "kind=code;object=*/libc[.-]*;symbol=shmdt;"
                                        "finding=foreign-patch;target.symbol=vandal_hook");
}

static void every_objects_code_is_compared(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:scribble_on_own_code");
    audit(0, AUDIT " pid --code libc %d", pid);
    assert_matches(at(audit(1, AUDIT " pid %d", pid), ENTRIES),
                   "kind=code;symbol=use_imports;bytes=cc;finding=foreign-patch", 1);
    tell("call:hook_libc_code");
    audit(0, AUDIT " pid --code none %d", pid);
}

static void two_strangers_each_miss_the_others_slots(void **state)
{
    must("cp vandal.so second.so");
    pid_t pid =
        start("exec ./subject open:./vandal.so call:hook_slot open:./second.so call:hook_slot");
    assert_matches(at(audit(1, AUDIT " pid --fail-on deaf-hooker %d", pid), ENTRIES),
                   "kind=conflict;symbol=munmap;deaf=[\"vandal.so\",\"second.so\"]", 1);
    audit(0, AUDIT " pid --fail-on writable-relro,unknown-target %d", pid);
}

static void the_text_starts_with_a_summary(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:hook_slot call:leave_relro_writable");
    assert_string_equal(must(AUDIT " pid %d | sed -n '1p; /^  /s/0x[0-9a-f]\\{4,\\}/OFFSET/p;"
                                   "/^  [A-Z]/p; /writable/p' | tr -s ' '",
                             pid),
                        "1 process: 2 findings\n"
                        " SYMBOL PLACE IN STATE LEADS TO\n"
                        " munmap slot OFFSET vandal.so foreign vandal.so vandal_hook\n"
                        " RELRO OF STATE PERMISSIONS SLOTS PATCHED BY\n"
                        " vandal.so writable rw-p vandal.so\n");
}

static void deleted_and_replaced_files_are_coped_with(void **state)
{
    const char *prefix = without_privileges();
    must("mkdir gone; cp subject vandal.so $(" LOADER_OF(
        "subject") " --list ./subject |"
                   "grep -o '/[^ ]*/libc.so[^ ]*') gone");
    pid_t pid =
        start("exec %senv LD_PRELOAD=gone/libc.so.6 gone/subject open:gone/vandal.so", prefix);
    must("rm gone/*; cp subject gone/vandal.so");
    audit(0, AUDIT " pid %d", pid);
    assert_matches(at(audit(0, "%s" AUDIT " pid %d", prefix, pid), "processes"), "notes=[]", 1);
    tell("call:hook_slot");
    assert_matches(at(audit(1, AUDIT " pid %d", pid), ENTRIES), HOOKED_SLOT, 1);
    assert_matches(at(audit(1, "%s" AUDIT " pid %d", prefix, pid), ENTRIES), HOOKED_SLOT, 1);
    tell("call:hook_libc_code");
    assert_matches(at(audit(1, "%s" AUDIT " pid %d", prefix, pid), "processes"),
                   "notes.0=*/gone/libc.so*deleted*;notes.1=null", 1);
}

static void another_mount_namespace_is_coped_with(void **state)
{
    const char *unshare = geteuid() ? "unshare -rm" : "unshare -m";
    must("mkdir inside; cp subject inside/vandal.so");
    if (run_shell("%s mount -t tmpfs none inside", unshare).status != 0)
        skip_because("no mount namespace can be made here");
    pid_t pid = start("exec %s sh -c 'mount -t tmpfs none inside; cp vandal.so inside;"
                      "exec ./subject open:inside/vandal.so call:hook_slot'",
                      unshare);
    json_t *report = audit(1, AUDIT " pid --code all %d", pid);
    assert_matches(at(report, "processes"), "notes=[];code_compared=*/inside/vandal.so*", 1);
    assert_matches(at(report, ENTRIES), HOOKED_SLOT, 1);
    assert_matches(at(report, ENTRIES), "kind=*", 1);
}

static void odd_library_names_are_escaped(void **state)
{
    must("cp vandal.so \"$(printf 'odd\\n\\033\\377.so')\"");
    pid_t pid = start("exec ./subject \"open:$(echo ./odd*.so)\" call:hook_slot");
    json_t *report = audit(1, AUDIT " pid --code all %d", pid);
    assert_matches(at(report, ENTRIES), "hooker=odd\\x0a\\x1b\\xff.so", 1);
    assert_contains(run_shell("COLUMNS=200 " AUDIT " pid %d", pid).out,
                    "odd\\x0a\\x1b\\xff.so vandal_hook");
}

static void a_ptrace_restriction_is_explained(void **state)
{
    const char *prefix = without_privileges();
    pid_t pid = start("exec %s./subject open:./vandal.so call:refuse_inspection", prefix);
    json_t *report = audit(2, "%s" AUDIT " pid %d", prefix, pid);
    assert_matches(at(report, "errors"), "subject=pid *;cause=permission denied*CAP_SYS_PTRACE*",
                   1);
}

static void dead_processes_get_a_line_and_the_scan_goes_on(void **state)
{
    pid_t alive = start("exec ./subject"), zombie = fork();
    if (zombie == 0)
        _exit(0);
    siginfo_t info;
    assert_int_equal(waitid(P_PID, (id_t)zombie, &info, WEXITED | WNOWAIT), 0);
    json_t *report = audit(2, AUDIT " pid %d 2147483647 %d", zombie, alive);
    waitpid(zombie, NULL, 0);
    assert_matches(at(report, "errors"), "cause=*has exited*", 1);
    assert_matches(at(report, "errors"), "subject=pid 2147483647;cause=no such process", 1);
    assert_matches(at(report, "processes"), "program=*/subject", 1);
}

static void a_page_of_code_mapped_from_elsewhere_is_compared(void **state)
{
    assert_only_entry("map_over_own_code", "kind=code;symbol=use_imports;finding=foreign-patch");
}

static void a_breakpoint_is_named_and_is_no_finding(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so");
    /* The subject is this test's child, so it may be traced. A debugger does just this. */
    uintptr_t address =
        strtoul(must("echo $((0x$(grep -m1 /vandal.so /proc/%d/maps | cut -d- -f1) +"
                     " 0x$(nm vandal.so | sed -n 's/ T use_imports//p')))",
                     pid),
                NULL, 10);
    assert_int_equal(ptrace(PTRACE_SEIZE, pid, 0, 0), 0);
    assert_int_equal(ptrace(PTRACE_INTERRUPT, pid, 0, 0), 0);
    assert_int_equal(waitpid(pid, NULL, 0), pid);
    long word = ptrace(PTRACE_PEEKTEXT, pid, address, 0);
    memcpy(&word, BREAKPOINT, sizeof BREAKPOINT - 1);
    assert_int_equal(ptrace(PTRACE_POKETEXT, pid, address, word), 0);
    assert_int_equal(ptrace(PTRACE_CONT, pid, 0, 0), 0);
    json_t *entries = at(audit(0, AUDIT " pid %d", pid), ENTRIES);
    assert_matches(entries, "kind=code;symbol=use_imports;state=breakpoint;finding=null", 1);
    assert_matches(entries, "kind=*", 1);
}

/* The probes are on this test's own vandal.so, and only for the subject. */
static void a_uprobe_is_named_before_and_after_it_fires(void **state)
{
    if (run_shell("./subject open:./vandal.so call:probe_own_code </dev/null").status != 0)
        skip_because("no uprobe can be set here");
    pid_t pid = start("exec ./subject open:./vandal.so call:probe_own_code");
    for (int fired = 0; fired < 2; fired++) {
        json_t *entries = at(audit(0, AUDIT " pid %d", pid), ENTRIES);
        assert_matches(entries, "kind=code;symbol=probed_*;state=uprobe;finding=null", 3);
        assert_matches(entries, "kind=*", 3);
        tell("call:run_probed_code");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overwritten_slot_is_named),
        cmocka_unit_test(a_trampoline_is_followed),
        cmocka_unit_test(another_function_of_the_right_library_is_a_patch),
        cmocka_unit_test(going_round_a_preloaded_library_is_a_patch),
        cmocka_unit_test(slots_that_lead_to_no_object_are_findings),
        cmocka_unit_test(writable_relro_is_a_finding),
        cmocka_unit_test(a_jump_in_libc_is_followed),
        cmocka_unit_test(every_objects_code_is_compared),
        cmocka_unit_test(two_strangers_each_miss_the_others_slots),
        cmocka_unit_test(the_text_starts_with_a_summary),
        cmocka_unit_test(deleted_and_replaced_files_are_coped_with),
        cmocka_unit_test(another_mount_namespace_is_coped_with),
        cmocka_unit_test(odd_library_names_are_escaped),
        cmocka_unit_test(a_ptrace_restriction_is_explained),
        cmocka_unit_test(dead_processes_get_a_line_and_the_scan_goes_on),
        cmocka_unit_test(a_page_of_code_mapped_from_elsewhere_is_compared),
        cmocka_unit_test(a_breakpoint_is_named_and_is_no_finding),
        cmocka_unit_test(a_uprobe_is_named_before_and_after_it_fires),
    };
    return cmocka_run_group_tests(tests, build_subject, stop);
}

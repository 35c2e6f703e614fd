/* patch-audit pid finds nothing in processes that nobody has patched. */

#include <stdlib.h>

#include "audit/harness.h"

#define BUILD_SUBJECT "cc -D_GNU_SOURCE src/subject.c -ldl -pthread"

static int build_fixtures(void **state)
{
    int result = build_subject(state);
    must("echo 'V1 { global: *; }; V2 { versioned; } V1;' >versions;"
         "cc -D_GNU_SOURCE -shared -fPIC -DPROVIDER src/bindings.c -o libprovider.so"
         " -Wl,--version-script=versions,-z,now;"
         "cc -shared -fPIC src/bindings.c -o user.so -L. -lprovider -Wl,-rpath,'$ORIGIN'");
    return result;
}

/* Clean, with nothing left unchecked. */
static json_t *assert_clean(pid_t pid)
{
    json_t *report = audit(0, AUDIT " pid --all --code all %d", pid);
    assert_matches(at(report, "processes"), "notes=[];code_compared=*/libc[.-]*", 1);
    assert_matches(at(report, ENTRIES), "kind=slot;finding=null",
                   (size_t)json_integer_value(at(report, "processes.0.slots")));
    assert_matches(at(report, ENTRIES), "kind=code;state=[!e]*", 0);
    return at(report, ENTRIES);
}

static void bash_is_clean(void **state)
{
    pid_t pid = start("exec bash -c 'echo ready; read line'");
    assert_some_match(assert_clean(pid), "object=*/bash;state=expected;target.object=*/libc[.-]*");
    assert_matches(at(audit(0, AUDIT " pid %d", pid), ENTRIES), "kind=*", 0);
}

static void python_is_clean(void **state)
{
    need_program("python3");
    assert_clean(start("exec python3 -c 'import ctypes, ssl, sys; print(\"ready\", flush=True);"
                       "sys.stdin.read()'"));
}

static void a_jvm_is_clean(void **state)
{
    need_program("javac");
    must("echo 'class Wait { public static void main(String[] words) throws Exception {"
         " System.out.println(\"ready\"); System.in.read(); } }' >Wait.java");
    assert_some_match(assert_clean(start("exec java Wait.java")), "object=*/libjvm.so");
}

static void lazy_slots_and_variables_are_clean(void **state)
{
    json_t *entries = assert_clean(start("exec ./subject"));
    assert_matches(entries, "object=*/subject;symbol=dlmopen;state=lazy", 1);
    assert_matches(entries, "object=*/subject;symbol=puts;state=expected", 1);
    assert_matches(entries, "object=*/subject;symbol=malloc;state=variable;target.symbol=valloc",
                   1);
}

static void eager_binding_is_clean(void **state)
{
    must(BUILD_SUBJECT " -o eager -Wl,-z,now");
    assert_matches(assert_clean(start("exec ./eager")), "object=*/eager;state=lazy", 0);
    assert_matches(assert_clean(start("LD_BIND_NOW=1 exec ./subject")), "state=lazy", 0);
}

static void a_non_pie_program_with_copy_relocations_is_clean(void **state)
{
    must(BUILD_SUBJECT " -o fixed -fno-pie -no-pie; readelf -r fixed | grep -q _COPY;"
                       "cc -shared -fPIC -fno-plt src/calls.c -o pointer.so");
    json_t *entries = assert_clean(start("exec ./fixed open:./pointer.so"));
    assert_some_match(entries, "object=*/libc[.-]*;symbol=*environ;target.object=*/fixed");
    assert_matches(entries, "object=*/pointer.so;symbol=munmap;target.object=*/fixed", 1);
}

static void other_linkers_are_clean(void **state)
{
    need_program("ld.lld");
    need_program("mold");
    must(BUILD_SUBJECT " -o by-lld -fuse-ld=lld;" BUILD_SUBJECT " -o by-mold -fuse-ld=mold;"
                       "cc -shared -fPIC src/calls.c -o lld.so -fuse-ld=lld; cp lld.so lld2.so");
    assert_clean(start("exec ./by-lld open:./lld.so open:./lld2.so apart:./lld.so"));
    assert_clean(start("exec ./by-mold"));
}

static void ifuncs_and_symbol_versions_are_clean(void **state)
{
    json_t *entries = assert_clean(start("exec ./subject open:./user.so call:use_everything"));
    assert_matches(entries, "symbol=versioned;version=V1;state=expected", 1);
    assert_matches(entries, "symbol=versioned;version=V2;state=expected", 1);
    assert_matches(entries, "symbol=chosen;state=expected", 2);
    assert_matches(entries, "symbol=borrowed;state=expected;target.object=*/libc[.-]*", 1);
}

static void every_manner_of_dlopen_is_clean(void **state)
{
    must("cc -shared -fPIC src/bindings.c -o deep.so -L. -lprovider -Wl,-rpath,'$ORIGIN',-z,now");
    json_t *entries = assert_clean(start("exec ./subject deep:./deep.so"));
    assert_matches(entries, "object=*/deep.so;symbol=getpagesize;target.object=*provider.so", 1);
    assert_clean(start("exec ./subject global:./libprovider.so open:./deep.so"));
    entries = assert_clean(start("exec ./subject apart:./user.so call:use_everything"));
    assert_some_match(entries, "object=*/libc[.-]*;namespace=1");
}

static void a_preloaded_allocator_is_named_and_is_no_finding(void **state)
{
    static const char *const names[] = {"libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                        "libmimalloc.so"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        need_library(names[i]);
        pid_t pid = start("LD_PRELOAD=%s exec ./subject", names[i]);
        assert_clean(pid);
        assert_matches(at(audit(0, AUDIT " pid %d", pid), ENTRIES),
                       "object=*/libc[.-]*;symbol=free;relocation=*GLOB_DAT;state=preload;"
                       "target.object=*malloc*",
                       1);
    }
}

static void unusual_starts_are_clean(void **state)
{
    assert_clean(start("exec " LOADER_OF("subject") " ./subject"));
    assert_clean(start("exec ./subject leave"));
    must(BUILD_SUBJECT " -o static -static 2>/dev/null");
    json_t *report = audit(0, AUDIT " pid --code all %d", start("exec ./static"));
    assert_matches(at(report, "processes"), "objects=1;notes.0=*statically*", 1);
}

static void a_process_that_keeps_loading_is_clean(void **state)
{
    need_program("python3");
    pid_t pid = start("exec python3 -c 'import _ctypes, select\nprint(\"ready\", flush=True)\n"
                      "while not select.select([0], [], [], 0)[0]:\n"
                      "    _ctypes.dlclose(_ctypes.dlopen(\"./user.so\", 2))'");
    for (int i = 0; i < 10; i++)
        audit(0, AUDIT " pid --code all %d", pid);
}

static void a_tree_folds_processes_that_are_alike(void **state)
{
    pid_t pid = start("exec ./subject fork fork open:./vandal.so call:hook_slot");
    json_t *report = audit(1, AUDIT " pid --tree %d", pid);
    assert_int_equal(json_integer_value(at(report, "summary.processes")), 3);
    assert_matches(at(report, "processes"), "pids=*,*;entries=[]", 1);
    assert_matches(at(report, "processes"), "pids.1=null;entries.0.symbol=munmap", 1);
    assert_matches(at(audit(1, AUDIT " pid %d %d", pid, pid), "processes"), "pids.1=null", 1);
}

static void the_process_is_not_disturbed(void **state)
{
    pid_t pid = start("exec ./subject open:./vandal.so call:hook_slot");
    must("until grep -q 'State:.S' /proc/%d/status; do sleep 0.01; done;"
         "grep ctxt /proc/%d/status >before",
         pid, pid);
    audit(1, AUDIT " pid --all --code all %d", pid);
    must("grep ctxt /proc/%d/status | diff before -", pid);
}

/* The addends are written in afterwards, as -z mark-plt needs GNU ld 2.42. */
static void addends_that_the_loader_ignores_are_clean(void **state)
{
    must("cp subject marked; test $(uname -m) = x86_64 || exit 0;"
         "getconf GNU_LIBC_VERSION | awk -F. '{ exit $2 < 36 }' || exit 0;"
         "readelf -lW marked | grep -q 'interpreter: /lib' || exit 0;"
         "set -- $(readelf -r marked | sed -n 's/.*rela.plt. at offset \\(.*\\) contains/\\1/p');"
         "for i in $(seq 0 $(($2 - 1))); do printf '\\060\\020' |"
         " dd of=marked bs=1 seek=$(($1 + 24 * i + 16)) conv=notrunc; done");
    assert_matches(assert_clean(start("exec ./marked")),
                   "object=*/marked;symbol=puts;state=expected", 1);
}

/* From glibc 2.39 on x86-64, libc's own PLT is marked and so is rewritten. */
static void a_plt_that_the_loader_rewrote_is_clean(void **state)
{
    pid_t pid = start("LD_BIND_NOW=1 GLIBC_TUNABLES=glibc.cpu.plt_rewrite=1 "
                      "LD_DEBUG=bindings LD_DEBUG_OUTPUT=loader exec ./subject");
    size_t rewritten =
        strtoul(must("grep -c 'PLT entry in .* to direct' loader.%d || true", pid), NULL, 10);
    assert_matches(assert_clean(pid), "kind=code;state=expected", rewritten);
    assert_matches(at(audit(0, AUDIT " pid %d", pid), ENTRIES), "kind=*", 0);
}

static void text_relocations_are_clean(void **state)
{
    must("printf '.text; .balign 8; here: .quad here, here, 0, here, puts\\n"
         ".section .note.GNU-stack,\"\"\\n' >text.s;"
         "cc -shared text.s -o text.so -Wl,-z,notext; readelf -d text.so | grep -q TEXTREL;"
         "cc -shared text.s -o packed.so -Wl,-z,notext,-z,pack-relative-relocs");
    assert_clean(start("exec ./subject open:./text.so"));
    if (!*run_shell("./subject open:./packed.so </dev/null").err)
        assert_clean(start("exec ./subject open:./packed.so"));
}

/* The second copy cannot have the address, and without its file its tables are read from memory. */
static void a_library_linked_for_a_high_address_is_clean(void **state)
{
    const char *prefix = without_privileges();
    must("cc -shared -fPIC src/calls.c -o high.so -Wl,-Ttext-segment=0x3000000000;"
         "cp high.so moved.so");
    pid_t pid = start("exec %s./subject open:./high.so open:./moved.so apart:./moved.so", prefix);
    assert_clean(pid);
    must("rm high.so moved.so");
    json_t *report = audit(0, "%s" AUDIT " pid --all %d", prefix, pid);
    assert_matches(at(report, "processes"), "notes=[]", 1);
    assert_matches(at(report, ENTRIES), "object=*/moved.so;symbol=munmap;state=lazy", 2);
}

static void files_rewritten_by_patchelf_are_clean(void **state)
{
    need_program("patchelf");
    must(BUILD_SUBJECT " -o grown -fno-pie -no-pie; cp subject grown-pie; cp vandal.so grown.so;"
                       "for file in grown grown-pie grown.so; do patchelf --set-rpath"
                       " \"$(patchelf --print-rpath $file):$(printf '/%%03000d' 0)\" $file; done");
    audit(0, AUDIT " file grown grown-pie grown.so");
    assert_clean(start("exec ./grown open:./grown.so"));
    assert_clean(start("exec ./grown-pie"));
}

static void a_filters_library_is_not_preloaded(void **state)
{
    must("echo 'int getpagesize(void) { return 0; }' >filter.c; cc -shared -fPIC filter.c -o"
         " libfilter.so -Wl,-F,libprovider.so,-rpath,'$ORIGIN';" BUILD_SUBJECT
         " -o filtered -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -lfilter");
    pid_t pid = start("exec ./filtered");
    assert_matches(assert_clean(pid), "state=preload*", 0);
    assert_clean(start("exec ./subject open:./libfilter.so"));
}

static void code_that_nobody_wrote_to_is_not_read(void **state)
{
    must("printf '.text; .skip 16 << 20\\n.section .note.GNU-stack,\"\"\\n' >big.s;"
         "cc -shared big.s -o big.so");
    pid_t pid = start("exec ./subject open:./big.so");
    assert_clean(pid);
    must("awk '/^RssFile/ { exit $2 > 12 * 1024 }' /proc/%d/status", pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bash_is_clean),
        cmocka_unit_test(python_is_clean),
        cmocka_unit_test(a_jvm_is_clean),
        cmocka_unit_test(lazy_slots_and_variables_are_clean),
        cmocka_unit_test(eager_binding_is_clean),
        cmocka_unit_test(a_non_pie_program_with_copy_relocations_is_clean),
        cmocka_unit_test(other_linkers_are_clean),
        cmocka_unit_test(ifuncs_and_symbol_versions_are_clean),
        cmocka_unit_test(every_manner_of_dlopen_is_clean),
        cmocka_unit_test(a_preloaded_allocator_is_named_and_is_no_finding),
        cmocka_unit_test(unusual_starts_are_clean),
        cmocka_unit_test(a_process_that_keeps_loading_is_clean),
        cmocka_unit_test(a_tree_folds_processes_that_are_alike),
        cmocka_unit_test(the_process_is_not_disturbed),
        cmocka_unit_test(addends_that_the_loader_ignores_are_clean),
        cmocka_unit_test(a_plt_that_the_loader_rewrote_is_clean),
        cmocka_unit_test(text_relocations_are_clean),
        cmocka_unit_test(a_library_linked_for_a_high_address_is_clean),
        cmocka_unit_test(files_rewritten_by_patchelf_are_clean),
        cmocka_unit_test(a_filters_library_is_not_preloaded),
        cmocka_unit_test(code_that_nobody_wrote_to_is_not_read),
    };
    return cmocka_run_group_tests(tests, build_fixtures, stop);
}

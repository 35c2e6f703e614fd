/* patch-audit file: verdicts, slots and bad input. */
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "audit/harness.h"

#define FUNCTIONS "files.0.functions"
#define LIBRARY "-shared -fPIC -O2 src/calls.c -o"

static void overwrite(const char *path, off_t offset, uint64_t value, size_t size)
{
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, &value, size, offset), size);
    close(fd);
}

/* The state names a compiler and the machine that it builds for. */
static const char *compiler_of(void **state)
{
    need_program(*(const char **)*state);
    return *(const char **)*state;
}

static void an_imported_function_is_hookable(void **state)
{
    must("%s " LIBRARY " lazy.so -Wl,-z,lazy,-z,relro", compiler_of(state));
    json_t *report = audit(0, AUDIT " file lazy.so");
    assert_string_equal(json_string_value(at(report, "files.0.machine")), ((char **)*state)[1]);
    assert_matches(at(report, "files"), "type=shared library;relro=partial", 1);
    assert_matches(at(report, FUNCTIONS),
                   "name=munmap;verdict=hookable;slots.0.relocation=R_*_JUMP_SLOT;slots.1=null;"
                   "slots.0.version=GLIBC_2.*;slots.0.binding=lazy;slots.0.relro=false",
                   1);
}

static void every_kind_of_slot_is_listed(void **state)
{
    must("%s " LIBRARY " now.so -DPOINTER -fno-plt -Wl,-z,now,-z,relro", compiler_of(state));
    json_t *report = audit(0, AUDIT " file now.so");
    assert_matches(at(report, "files"), "relro=full", 1);
    json_t *slots = at(report, FUNCTIONS ".0.slots");
    assert_matches(slots, "relocation=R_*_GLOB_DAT;binding=now;relro=true", 1);
    assert_matches(slots, "relocation=R_*64;relro=false", 1);
}

static void a_static_program_cannot_be_hooked(void **state)
{
    must("%s -static -s -DPROGRAM src/calls.c -o static", compiler_of(state));
    json_t *report = audit(1, AUDIT " file static");
    assert_matches(at(report, FUNCTIONS), "name=munmap;verdict=static-link;reason=*static*", 1);
    report = audit(1, AUDIT " file --symbol 'nothing*' static");
    assert_matches(at(report, FUNCTIONS), "verdict=static-link", 1);
}

static void a_local_definition_is_bound_locally(void **state)
{
    const char *compiler = compiler_of(state);
    must("%s " LIBRARY " hidden.so -DLOCAL; %s " LIBRARY " exported.so -DEXPORTED;"
         "%s " LIBRARY " symbolic.so -s -DEXPORTED -Wl,-Bsymbolic-functions",
         compiler, compiler, compiler);
    json_t *files = at(audit(1, AUDIT " file hidden.so symbolic.so exported.so"), "files");
    assert_matches(files, "functions.0.name=munmap;functions.0.verdict=bound-locally", 2);
    assert_matches(files, "path=exported.so;functions.0.verdict=hookable", 1);
}

static void an_inline_system_call_is_found(void **state)
{
    must("%s " LIBRARY " inline.so -s -DINLINE", compiler_of(state));
    json_t *report = audit(0, AUDIT " file inline.so");
    assert_matches(
        at(report, FUNCTIONS),
        "name=munmap;verdict=inline-syscall;finding=null;system_calls.0=0x*;system_calls.1=null",
        1);
    audit(0, AUDIT " file --fail-on static-link,bound-locally inline.so");
    audit(1, AUDIT " file --fail-on inline-syscall inline.so");
    audit(0, AUDIT " file --fail-on none inline.so");
    must("%s " LIBRARY " wrapper.so -s -DINLINE -DWRAPPER", compiler_of(state));
    assert_matches(at(audit(0, AUDIT " file wrapper.so"), "files.0.functions"),
                   "name=syscall;verdict=inline-syscall;finding=null", 1);
    must("%s " LIBRARY " go.so -s -DINLINE -Drelease=_cgo_topofstack", compiler_of(state));
    assert_matches(at(audit(1, AUDIT " file go.so"), "files.0.functions"),
                   "name=munmap;finding=inline-syscall;reason=*only the kernel source*", 1);
}

static void section_headers_are_not_needed(void **state)
{
    must("%s " LIBRARY " bare.so -DPOINTER", compiler_of(state));
    json_t *before = json_incref(audit(0, AUDIT " file bare.so"));
    overwrite("bare.so", offsetof(Elf64_Ehdr, e_shoff), 0, 8);
    overwrite("bare.so", offsetof(Elf64_Ehdr, e_shnum), 0, 4);
    assert_some_match(at(before, FUNCTIONS), "name=munmap");
    assert_true(json_equal(before, audit(0, AUDIT " file bare.so")));
    json_decref(before);
}

static void every_linker_and_hash_style_is_read(void **state)
{
    static const char *const flags[] = {"-Wl,--hash-style=sysv", "-fuse-ld=lld", "-fuse-ld=mold"};
    need_program("ld.lld");
    need_program("mold");
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        must("cc " LIBRARY " linked.so -s -DEXPORTED %s", flags[i]);
        json_t *report = audit(1, AUDIT " file --symbol release --symbol 'mun*' linked.so");
        assert_matches(at(report, FUNCTIONS), "name=munmap;defined=true;verdict=hookable", 1);
        assert_matches(at(report, FUNCTIONS), "name=release;verdict=bound-locally", 1);
        assert_matches(at(report, FUNCTIONS), "name=*", 2);
    }
}

static void bad_input_gets_a_line_and_the_scan_goes_on(void **state)
{
    must("mkdir bad; cd bad; cc -shared -fPIC ../src/calls.c -o good.so; echo hello >text.so;"
         ": >empty.so; head -c 30 good.so >header.so; head -c 3000 good.so >short.so;"
         "echo 'GROUP ( libc.so.6 )' >script.so; mkfifo pipe.so; cc -c ../src/calls.c -o object.o;"
         "for name in offset machine sections; do cp good.so $name.so; done");
    overwrite("bad/offset.so", offsetof(Elf64_Ehdr, e_phoff), 1ULL << 62, 8);
    overwrite("bad/sections.so", offsetof(Elf64_Ehdr, e_shoff), 1ULL << 30, 8);
    overwrite("bad/machine.so", offsetof(Elf64_Ehdr, e_machine), EM_RISCV, 2);
    static const char *const expected[] = {
        "subject=bad/text.so;cause=not an ELF file",
        "subject=bad/empty.so;cause=not an ELF file",
        "subject=bad/header.so;cause=cut short*",
        "subject=bad/short.so;cause=cut short*",
        "subject=bad/script.so;cause=*linker script*",
        "subject=bad/pipe.so;cause=not a regular*",
        "subject=bad/offset.so;cause=*out of range",
        "subject=bad/sections.so;cause=*out of range",
        "subject=bad/machine.so;cause=*neither*",
        "subject=bad/object.o;cause=not a linked*",
        "subject=absent;cause=No such file*",
    };
    json_t *report = audit(2, AUDIT " file absent bad/*");
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_matches(at(report, "errors"), expected[i], 1);
    assert_matches(at(report, "files"), "path=bad/good.so;functions.0.name=munmap", 1);
    assert_string_equal(run_shell(AUDIT " file bad/script.so bad/good.so").err,
                        "patch-audit: bad/script.so: a linker script, not an ELF file\n");
}

static void an_unreadable_file_is_named(void **state)
{
    must("cc " LIBRARY " secret.so; chmod 0 secret.so");
    json_t *report = audit(2, "%s" AUDIT " file secret.so", without_privileges());
    assert_matches(at(report, "errors"), "subject=secret.so;cause=Permission denied", 1);
}

static void a_folder_is_scanned_once_through(void **state)
{
    must("mkdir -p tree/deep; cc " LIBRARY " tree/deep/libx.so.1; cd tree; echo hello >README;"
         "ln -s deep/libx.so.1 a.so; ln -s . loop; ln -s absent dangling.so;"
         "echo 'INPUT(-lx)' >script.so");
    json_t *report = audit(0, AUDIT " file tree");
    assert_matches(at(report, "files"), "path=*", 1);
    assert_matches(at(report, "files"), "path=tree/deep/libx.so.1", 1);
    assert_matches(at(report, "warnings"), "subject=tree/script.so;cause=*linker script*", 1);
    must("echo '<html>' >tree/download.so");
    assert_matches(at(audit(2, AUDIT " file tree"), "errors"), "subject=tree/download.so", 1);
}

static void names_are_escaped_in_both_formats(void **state)
{
    must(
        "mkdir odd; cc " LIBRARY " plain.so -Dmunmap=evilXXname;"
        "LC_ALL=C sed 's/evilXXname/evil\\x1b\\xffname/' plain.so >\"odd/$(printf 'a\\n\\377é')\"");
    json_t *report = audit(0, AUDIT " file --symbol 'evil*' odd");
    assert_matches(at(report, "files"), "path=odd/a\\x0a\\xffé;functions.0.name=evil\\x1b\\xffname",
                   1);
    const char *text = must(AUDIT " file --symbol 'evil*' odd");
    assert_contains(text, "odd/a\\x0a\\xffé");
    assert_contains(text, "evil\\x1b\\xffname");
    assert_null(strpbrk(text, "\033\377"));
}

static void a_mistyped_name_gets_a_spelling(void **state)
{
    must("cc -shared -fPIC src/calls.c -o calls.so");
    assert_contains(run_shell(AUDIT " file --symbol munamp calls.so").err, "did you mean munmap?");
    assert_string_equal(run_shell(AUDIT " file --symbol munmap,zzzz calls.so").err, "");
}

static const char *x86_64[] = {"x86_64-linux-gnu-gcc", "x86-64"};
static const char *aarch64[] = {"aarch64-linux-gnu-gcc", "aarch64"};

#define ON_BOTH(test)                                         \
    {#test " (x86-64)", test, NULL, NULL, (void *)x86_64},    \
    {                                                         \
#test " (aarch64)", test, NULL, NULL, (void *)aarch64 \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(an_imported_function_is_hookable),
        ON_BOTH(every_kind_of_slot_is_listed),
        ON_BOTH(a_static_program_cannot_be_hooked),
        ON_BOTH(a_local_definition_is_bound_locally),
        ON_BOTH(an_inline_system_call_is_found),
        ON_BOTH(section_headers_are_not_needed),
        cmocka_unit_test(every_linker_and_hash_style_is_read),
        cmocka_unit_test(a_mistyped_name_gets_a_spelling),
        cmocka_unit_test(bad_input_gets_a_line_and_the_scan_goes_on),
        cmocka_unit_test(an_unreadable_file_is_named),
        cmocka_unit_test(a_folder_is_scanned_once_through),
        cmocka_unit_test(names_are_escaped_in_both_formats),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}

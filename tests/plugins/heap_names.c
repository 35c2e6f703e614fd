/* The heap plugin's names, and the lines that pprof finds from its mappings. */
#include "pprof.h"

#include <string.h>

#define LEAK "void *volatile kept; void *malloc(unsigned long);"

/* main loads libcodec.so, runs the command that it is given, and only then calls the library. */
static void build_codec(const char *flags)
{
    succeed("echo '#include <dlfcn.h>\n#include <stdlib.h>\nint main(int n, char **words) {"
            " void (*unpack)(void) = dlsym(dlopen(\"./libcodec.so\", RTLD_NOW), \"unpack\");"
            " int failed = system(words[1]); unpack(); return failed || system(words[2]); }' | " CC
            " -xc - -ldl -o main");
    succeed("echo '" LEAK "static void hidden(void) { kept = malloc(777777); }"
            " void unpack(void) { hidden(); }' >old.c && sed s/hidden/wrong/g\\;s/777777/7/ old.c "
            ">new.c");
    struct outcome built = run_shell(
        "for v in old new; do " CC " -g -shared -fPIC %s $v.c -o $v.so || exit; done", flags);
    assert_int_equal(built.status, 0);
}

static void assert_top_frames(const char *before, const char *after, const char *expected)
{
    struct outcome outcome = run_shell(
        "cp old.so libcodec.so; cp new.so next.so; " HEAP(
            "top=1") "./main '%s' '%s' 2>&1 "
                     "| grep -A2 '777777 bytes.*from' | awk 'NR > 1 { printf \"%%s \", $1 }'",
        before, after);
    assert_string_equal(outcome.out, expected);
}

static void a_file_that_is_deleted_or_replaced_gives_no_wrong_name(void **state)
{
    for (int i = 0; i < 2; i++) {
        build_codec(i ? "-Wl,--build-id" : "-Wl,--build-id=none");
        assert_top_frames("true", "mv next.so libcodec.so", "hidden unpack ");
        assert_top_frames("mv libcodec.so moved.so", "true", "hidden unpack ");
        assert_top_frames("mv next.so libcodec.so", "true", "? unpack ");
        assert_top_frames("rm libcodec.so", "true", "? unpack ");
    }
}

static void a_separate_debug_file_is_followed_only_if_it_is_of_this_build(void **state)
{
    for (int i = 0; i < 2; i++) {
        build_codec(i ? "-Wl,--build-id" : "-Wl,--build-id=none");
        succeed("mkdir -p .debug && objcopy --only-keep-debug old.so codec.debug && "
                "objcopy --strip-all --add-gnu-debuglink=codec.debug old.so");
        assert_top_frames("true", "true", "hidden unpack ");
        succeed("mv codec.debug .debug && objcopy --only-keep-debug new.so codec.debug");
        assert_top_frames("true", "true", "hidden unpack ");
        assert_top_frames("rm -r .debug", "true", "? unpack ");
    }
}

static void late_cxx_is_demangled_even_on_a_signal(void **state)
{
    build_codec("");
    succeed("sed -i 's/hidden(void)/& __asm__(\"_ZN5codec4growEv\"); static void &/' old.c && " CC
            " -shared -fPIC old.c -o old.so");
    assert_top_frames("true", "kill $PPID", "codec::grow() unpack ");
}

/* Each run has its own addresses, and pprof adds the two up. */
static void assert_line(const char *build, const char *line)
{
    need("go");
    succeed(build);
    succeed(HEAP("file=p") "./main && " HEAP("file=q") "./main");
    const char *top = succeed("go tool pprof -symbolize=force -sample_index=peak_space -top -cum "
                              "-lines p q | grep '^ *[0-9].* 6MB '")
                          .out;
    assert_contains(top, line);
}

static void pprof_finds_lines_whatever_the_linker(void **state)
{
    succeed("echo '" LEAK "\nint main(void) {\nkept = malloc(3 << 20);\n}' >main.c");
    assert_line(CC " -g main.c -o main -fuse-ld=bfd -Wl,-z,separate-code", "main.c:3");
    need("ld.lld");
    assert_line(CC " -g main.c -o main -fuse-ld=lld", "main.c:3");
    assert_line(CC " -g main.c -o main -fuse-ld=lld -no-pie", "main.c:3");
}

static void pprof_finds_lines_in_rust(void **state)
{
    need("rustc");
    succeed("echo 'fn main() {\nlet v = vec![1u8; 3 << 20];\nassert!(v.len() > 1) }' >main.rs");
    assert_line("rustc -g main.rs", "main.rs:2");
}

static void the_profile_says_whose_it_is(void **state)
{
    need("go");
    build_codec("");
    const char *text =
        succeed("cp old.so libcodec.so && PMI_RANK=5 " HEAP(
                    "file=p") "./main true ': a b' && "
                              "go tool pprof -raw p >raw && grep -q \"main $(readelf -n main | "
                              "sed -n 's/.*Build ID: //p')\" raw && grep \"host $(hostname), rank "
                              "5, resident\" raw "
                              "&& cat raw")
            .out;
    assert_contains(text, "Comment: command: ./main true : a b\nComment: pid ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_file_that_is_deleted_or_replaced_gives_no_wrong_name),
        TEST(a_separate_debug_file_is_followed_only_if_it_is_of_this_build),
        TEST(late_cxx_is_demangled_even_on_a_signal),
        TEST(pprof_finds_lines_whatever_the_linker),
        TEST(pprof_finds_lines_in_rust),
        TEST(the_profile_says_whose_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

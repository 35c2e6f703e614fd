/* The conventions that patch-audit's commands share. */
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "audit/harness.h"

#define COMPLETION SOURCE_DIR "/src/audit/patch-audit.bash"
#define COMMANDS "file pid doctor plugin run report attach detach"

static void help_has_examples_and_version_has_a_number(void **state)
{
    must("for command in '' " COMMANDS "; do " AUDIT " $command --help | grep -A1 '^Examples:' |"
         "grep -q \"patch-audit $command\"; done;" AUDIT
         " --version | grep -q '^patch-audit [0-9]'");
}

static void mistakes_get_one_line_and_status_2(void **state)
{
    static const char *const cases[][2] = {
        {"frobnicate", "unknown command 'frobnicate'"},
        {"file", "name a file"},
        {"file --nonsense x", "unknown option '--nonsense'"},
        {"file -z x", "unknown option '-z'"},
        {"file x --symbol", "--symbol needs a value"},
        {"file --format xml x", "not 'xml'"},
        {"file --color sometimes x", "not 'sometimes'"},
        {"file --fail-on foreign-patch x", "'foreign-patch' is not a kind"},
        {"pid", "name a process"},
        {"pid 12x", "'12x' is not a process id"},
        {"pid 99999999999", "is not a process id"},
        {"pid --code some 1", "not 'some'"},
        {"pid ,", "name a process"},
        {"fiel x", "did you mean file?"},
        {"help pdi", "did you mean pid?"},
        {"pid --basline x 1", "did you mean --baseline?"},
        {"pid -tree 1", "did you mean --tree?"},
        {"pid --json 1", "did you mean --format json?"},
        {"pid --tree=yes 1", "--tree takes no value"},
        {"pid --format jsno 1", "did you mean json?"},
        {"pid --fail-on any,preloads 1", "did you mean preload?"},
        {"doctor now", "unexpected argument"},
        {"file /bin/sh >/dev/full", "cannot write"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome outcome = run_shell(AUDIT " %s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i][1]);
        assert_string_equal(strchr(outcome.err, '\n'), "\n");
    }
}

static const char *on_terminal(const char *command)
{
    need_program("script");
    return must("TERM=xterm script -qec '%s' /dev/null </dev/null", command);
}

static void colour_is_for_terminals(void **state)
{
    assert_null(strchr(must(AUDIT " file /bin/sh"), '\033'));
    assert_contains(must("NO_COLOR=1 " AUDIT " file --color always /bin/sh"), "\033[32m");
    assert_contains(on_terminal(AUDIT " file /bin/sh"), "\033[32m");
    assert_null(strstr(on_terminal("NO_COLOR=1 " AUDIT " file /bin/sh"), "\033[32m"));
    assert_null(strstr(on_terminal(AUDIT " file --color never /bin/sh"), "\033[32m"));
}

/* The baseline comes through a pipe, late, so that the scan is long on any machine. */
static void a_long_scan_shows_progress_on_a_terminal(void **state)
{
    must("mkfifo late; echo '(sleep 0.6; cat " SOURCE_DIR "/tests/audit/reports/version-1.json)"
         " >late & " AUDIT " pid --baseline late $$ || true' >slow");
    assert_contains(on_terminal("sh slow"), "\r0 of 1 processes");
    assert_null(strstr(run_shell("sh slow").err, "0 of 1"));
}

static const char *complete(const char *words)
{
    return must("PATH=" BUILD_DIR "/bin:$PATH bash -c 'source " COMPLETION
                "; COMP_WORDS=(patch-audit %s);"
                "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _patch_audit; echo \"${COMPREPLY[@]}\"'",
                words);
}

static void completion_knows_commands_options_and_values(void **state)
{
    must("touch library.so");
    assert_string_equal(complete("\"\""), COMMANDS " help\n");
    assert_string_equal(complete("help att"), "attach\n");
    assert_string_equal(complete("attach --fo"), "--for --format\n");
    assert_string_equal(complete("pid --fail-on any,pre"), "any,preload\n");
    assert_string_equal(complete("pid --ba"), "--baseline\n");
    assert_string_equal(complete("pid --code l"), "libc\n");
    assert_string_equal(complete("pid --format = j"), "json\n");
    assert_string_equal(complete("pid --fail-on foreign-patch,w"),
                        "foreign-patch,writable-relro\n");
    assert_contains(complete("pid 1"), "1");
    assert_string_equal(complete("file --deps libr"), "library.so\n");
    assert_string_equal(complete("doctor --pre"), "--preload\n");
    assert_string_equal(complete("plugin tra"), "trace\n");
    assert_string_equal(complete("run --plugin sta"), "stats\n");
    assert_contains(complete("run -- patch-aud"), "patch-audit");
}

static void the_man_page_has_every_option(void **state)
{
    must("for command in " COMMANDS "; do " AUDIT " $command --help; done |"
         "grep -oE '^  --[a-z-]+|^ {22}[a-z-]+' | while read -r word; do"
         " grep -q -e \"$word\" " SOURCE_DIR
         "/docs/man/patch-audit.1.scd || { echo $word; exit 1; }; done");
}

static void help_is_a_command_too(void **state)
{
    must(AUDIT " --help >expected;" AUDIT " help | diff expected -; for command in " COMMANDS
               "; do " AUDIT " $command --help >expected;" AUDIT
               " help $command | diff expected -; done");
}

static void every_spelling_gives_the_same_report(void **state)
{
    static const char *const spellings[] = {
        "file --format=JSON --symbol free,malloc",
        "FILE --symbol ' free, malloc,' --format Json --colour=NEVER",
        "--format json file --fail-on 'Static_Link, none' --symbol 'free malloc'",
    };
    must(AUDIT " file --format json --symbol free --symbol malloc /bin/sh >expected;"
               "test $(grep -c '\"name\"' expected) = 2");
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        must(AUDIT " %s /bin/sh | diff expected -", spellings[i]);
}

static void pids_may_come_as_a_list(void **state)
{
    static const char *const lists[] = {"$a,$b", "\"$a $b\"", "$a, $b,", "/proc/$a/ /proc/$b",
                                        "\"$(printf '%s\\r\\n' $a $b)\""};
    pid_t pid = start("echo ready; read line");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        json_t *report =
            audit(0, "a=%d b=%d;" AUDIT " pid --fail-on none %s", pid, getpid(), lists[i]);
        assert_int_equal(json_array_size(at(report, "processes")), 2);
    }
    stop(NULL);
}

static void a_run_with_an_error_does_not_read_as_a_pass(void **state)
{
    const char *text = run_shell(AUDIT " file /bin/sh absent").out;
    assert_contains(text, ": incomplete, 1 error\n");
    assert_null(strstr(text, "no findings"));
}

static void tables_fit_the_width_and_lose_nothing(void **state)
{
    must("cc -shared -fPIC -O2 src/calls.c -o long.so -Dmunmap=$(printf 'n%%060d' 0) -DPOINTER");
    const char *text = must(AUDIT " file --symbol '*' --fail-on none --deps long.so /bin/sh;" AUDIT
                                  " plugin;" AUDIT " plugin trace; for command in " COMMANDS
                                  "; do " AUDIT " help $command; done");
    assert_fits_80_columns(text);
    must("for width in 40 80 500; do COLUMNS=$width " AUDIT " file --symbol 'n*' --symbol free"
         " long.so /bin/sh >text; awk -v most=$width 'length > most { exit 1 }' text;"
         " tr -d ' \\n' <text | fold -w1 | sort >letters.$width; done;"
         "cmp letters.40 letters.500; cmp letters.80 letters.500");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_has_examples_and_version_has_a_number),
        cmocka_unit_test(mistakes_get_one_line_and_status_2),
        cmocka_unit_test(colour_is_for_terminals),
        cmocka_unit_test(a_long_scan_shows_progress_on_a_terminal),
        cmocka_unit_test(completion_knows_commands_options_and_values),
        cmocka_unit_test(the_man_page_has_every_option),
        cmocka_unit_test(help_is_a_command_too),
        cmocka_unit_test(every_spelling_gives_the_same_report),
        cmocka_unit_test(pids_may_come_as_a_list),
        cmocka_unit_test(a_run_with_an_error_does_not_read_as_a_pass),
        cmocka_unit_test(tables_fit_the_width_and_lose_nothing),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}

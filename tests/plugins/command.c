/* patch-audit run, patch-audit plugin, and the preload library by itself. */
#include "reports.h"

#include <signal.h>
#include <string.h>

#define BARE_RUN PATCH_AUDIT " run "
#define PLUGIN PATCH_AUDIT " plugin "
#define PRELOADED(plugins) "RELTAP_PLUGINS='" plugins "' LD_PRELOAD=" PRELOAD " "
#define KNOWN ": 16 release, 8 map"
#define COMPILE "echo 'int main(void) { return 0; }' | " CC " -xc - "

static void status_signals_and_streams_pass(void **state)
{
    assert_int_equal(run_shell(RUN "sh -c 'exit 7'").status, 7);
    assert_int_equal(run_shell("exec " BARE_RUN "sh -c 'kill -USR1 $$'").status, 128 + SIGUSR1);
    assert_string_equal(succeed("echo in | " RUN "-- cat").out, "in\n");
    assert_string_equal(succeed(RUN "echo --plugin -x").out, "--plugin -x\n");
    struct outcome outcome =
        run_shell("mkfifo ready; " BARE_RUN "sh -c 'trap \"exit 9\" TERM; echo >ready; "
                  "for i in $(seq 600); do sleep 0.1; done' & read x <ready; kill $!; wait $!");
    assert_int_equal(outcome.status, 9);
}

static void children_are_included_wherever_they_start(void **state)
{
    assert_contains(succeed(RUN "sh -c '" WORKLOAD " known; :'").err, KNOWN);
    assert_contains(succeed("cp " BUILD_DIR "/lib/reltap/stats.so mine.so && " RUN
                            "--plugin ./mine.so sh -c 'cd / && " WORKLOAD " known; :'")
                        .err,
                    KNOWN);
}

static void an_existing_preload_is_kept_and_runs_nest(void **state)
{
    const char *out =
        succeed("LD_PRELOAD=" FIXTURE("caller_one") " " RUN BARE_RUN
                                                    "--plugin align printenv LD_PRELOAD")
            .out;
    assert_ptr_equal(strstr(out, FIXTURE("caller_one") ":/"), out);
    assert_string_equal(strstr(out, "/libreltap-preload"), "/libreltap-preload.so\n");
}

static void mistakes_get_one_line_and_status_2(void **state)
{
    assert_refused(RUN "--plugin stast echo ran",
                   "plugin \"stast\" (did you mean stats?); found align, ");
    assert_refused(RUN "--plugin align:byte=64 echo ran",
                   "(did you mean bytes?); it takes bytes, from");
    assert_refused(RUN "--plugin align:bytes=many echo ran", "must be a size");
    assert_refused(RUN "--plugin " FIXTURE("probe_major") " echo ran", "built for ABI");
    assert_refused(RUN "--plugin \"$(printf 'a\\nb')\" echo ran", "unknown plugin");
    assert_refused(RUN "--plugins stats echo ran", "--plugins");
    assert_refused(RUN "--plugin stats", "needs a command");
    assert_refused(RUN "no-such-command", "no-such-command: command not found");
    assert_refused(RUN "./absent", "./absent: No such file");
    assert_refused("touch plain; " RUN "./plain", "./plain: Permission denied");
}

static void a_static_program_is_refused(void **state)
{
    if (run_shell(COMPILE "-static -o fixed && " COMPILE "-static-pie -o moving").status != 0)
        skip_because("no static libc");
    assert_refused(RUN "./fixed", "./fixed: it is statically linked");
    assert_refused("PATH=$PWD:$PATH " RUN "moving", "/moving: it is statically linked");
    assert_refused(
        "echo '#! ./fixed -x' >inner; echo '#!./inner' >outer; chmod +x inner outer; " RUN
        "./outer",
        "./outer: its interpreter ./fixed is statically linked");
}

static void a_privileged_program_is_refused(void **state)
{
    assert_refused("cp " WORKLOAD " user && chmod 4700 user && " RUN "./user", "is setuid");
    assert_refused("cp " WORKLOAD " group && chmod 2710 group && " RUN "./group", "is setgid");
}

static void file_capabilities_are_refused_but_for_root(void **state)
{
    if (run_shell("cp " WORKLOAD " able && setcap cap_ipc_lock+p able && "
                  "setpriv --ruid 65534 true")
            .status != 0)
        skip_because("cannot set file capabilities");
    assert_refused("setpriv --ruid 65534 " PATCH_AUDIT " run ./able", "has file capabilities");
    assert_contains(succeed(RUN "./able known").err, KNOWN);
}

static void a_program_for_another_libc_or_processor_is_refused(void **state)
{
    assert_refused(COMPILE "-Wl,-I,/lib/ld-musl.so.1 -o musl && " RUN "./musl", "uses musl");
    assert_refused("cp " WORKLOAD " riscv && printf '\\363' | dd of=riscv bs=1 seek=18 "
                   "conv=notrunc status=none && " RUN "./riscv",
                   "another kind of processor");
}

static void the_default_plugin_follows_format(void **state)
{
    const json_t *report = parse_json(BARE_RUN "--format json " WORKLOAD " known 2>&1");
    assert_int_equal(number_at(report, "totals.map.count"), 8);
}

static void scripts_and_the_loader_itself_can_be_run(void **state)
{
    succeed("printf '#!/bin/sh\\n%s known\\n' " WORKLOAD
            " >script; sed 1d script >bare; chmod +x *");
    assert_contains(succeed(RUN "./script").err, KNOWN);
    assert_contains(succeed(RUN "./bare").err, KNOWN);
    assert_contains(
        succeed(RUN "$(ldd " WORKLOAD " | grep -o '/[^ ]*ld-linux[^ ]*') " WORKLOAD " known").err,
        KNOWN);
}

static void a_sanitized_program_can_be_run(void **state)
{
    if (run_shell(COMPILE "-fsanitize=address -o checked && ./checked").status != 0)
        skip_because("no AddressSanitizer");
    assert_contains(succeed(RUN "./checked").err, "reltap stats: checked");
}

static void it_works_from_a_moved_install(void **state)
{
    succeed("for part in runtime tools; do " CMAKE " --install " BUILD_DIR
            " --prefix $PWD/first --component $part || exit; done; mv first 'moved here'");
    struct outcome outcome = succeed("'moved here/bin/patch-audit' run cat /proc/self/maps");
    assert_contains(outcome.err, "reltap stats: cat");
    assert_contains(outcome.out, "moved here/lib");
    assert_null(strstr(outcome.out, BUILD_DIR "/lib"));
}

static void variables_alone_do_the_same(void **state)
{
    assert_contains(succeed("LD_PRELOAD=" PRELOAD " " WORKLOAD " known").err, KNOWN);
    assert_string_equal(succeed(PRELOADED("") WORKLOAD " known").err, "");
    struct outcome outcome =
        succeed(PRELOADED("Stats, align:bytes=128, from=1k; trace:events=none") WORKLOAD " heap");
    assert_string_equal(outcome.out, "aligned to 128\n");
    assert_contains(outcome.err, "reltap stats");
    assert_contains(outcome.err, "end dropped=0");
    assert_refused(PRELOADED("stast") WORKLOAD " heap", "reltap: unknown plugin \"stast\"");
    assert_refused(PRELOADED("align:byte=1") WORKLOAD " heap", "it takes bytes, from");
}

static void a_descendant_that_cannot_load_a_plugin_carries_on(void **state)
{
    struct outcome outcome = succeed("cp " BUILD_DIR "/lib/reltap/align.so . && " RUN
                                     "--plugin ./align.so sh -c 'rm align.so; /bin/echo ran; :'");
    assert_string_equal(outcome.out, "ran\n");
    assert_contains(outcome.err, "align.so: No such file");
}

static void a_program_with_no_descriptors_to_spare_runs_without_the_plugin(void **state)
{
    struct outcome outcome =
        succeed("prlimit --nofile=4 3>&- env " PRELOADED("trace:file=t.txt") "/bin/echo ran");
    assert_string_equal(outcome.out, "ran\n");
    assert_contains(outcome.err, "Too many open files");
}

static void a_warning_that_cannot_be_written_kills_nobody(void **state)
{
#define WARNED "env RELTAP_RUN=1 " PRELOADED("absent; align")
    succeed("mkfifo pipe && exec 3<>pipe 4>pipe 3<&- && " WARNED
            "true 2>&4 && RELTAP_LOG=debug " WARNED "true 2>&4");
    succeed("ulimit -f 0; " WARNED "true 2>log && RELTAP_LOG=debug " WARNED "true 2>log");
}

static void the_last_callback_comes_as_late_as_the_plugin_allows(void **state)
{
    const char *log =
        succeed("CALL_IN_DESTRUCTOR=1 " RUN "--plugin " FIXTURE("probe") " " WORKLOAD).err;
    assert_contains(log, "library destructor");
    assert_contains(strstr(log, "library destructor"), "exiting");
    assert_null(strstr(log, "closed"));
    log = succeed(RUN "--plugin " FIXTURE("probe_destructor") " " WORKLOAD).err;
    assert_string_equal(strstr(log, "exiting"), "exiting\ndestructor\n");
}

static void a_shorter_descriptor_works_and_its_tail_is_not_read(void **state)
{
    const char *log = succeed(RUN "--plugin " FIXTURE("probe_short") ":size=2k " WORKLOAD).err;
    assert_contains(log, "size=<2k> 2048");
    assert_null(strstr(log, "exiting"));
}

static void plugins_are_listed_and_shown(void **state)
{
    const json_t *plugins = json_object_get(parse_json(PLUGIN "--format json"), "plugins");
    assert_true(json_is_true(json_object_get(find_match(plugins, "name=stats"), "compatible")));
    const json_t *options = json_object_get(find_match(plugins, "name=align abi=1.*"), "options");
    assert_string_equal(text_at(find_match(options, "name=from type=size"), "default"), "12288");
    assert_contains(succeed(PLUGIN).out, "aligns large heap blocks");
    struct outcome outcome = succeed(PLUGIN FIXTURE("probe_destructor"));
    assert_contains(outcome.out, "probe 0.7: tells what happens to it");
    assert_contains(outcome.out, "how to open: well|fail|mute");
    assert_string_equal(outcome.err, "");
}

static void another_abi_is_a_finding_and_no_plugin_an_error(void **state)
{
    struct outcome outcome = run_shell(PLUGIN FIXTURE("probe_major"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.out, "ABI:  2.2, refused");
    assert_refused(PLUGIN FIXTURE("caller_one"), "not a plugin");
    assert_refused(PLUGIN "absent", "unknown plugin");
    outcome = run_shell("echo >junk.so; RELTAP_PLUGIN_PATH=. " PLUGIN);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.out, "junk.so:");
    assert_contains(outcome.out, "it is not a plugin");
    assert_contains(outcome.out, "stats");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(status_signals_and_streams_pass),
        TEST(children_are_included_wherever_they_start),
        TEST(an_existing_preload_is_kept_and_runs_nest),
        TEST(mistakes_get_one_line_and_status_2),
        TEST(a_static_program_is_refused),
        TEST(a_privileged_program_is_refused),
        TEST(file_capabilities_are_refused_but_for_root),
        TEST(a_program_for_another_libc_or_processor_is_refused),
        TEST(the_default_plugin_follows_format),
        TEST(scripts_and_the_loader_itself_can_be_run),
        TEST(a_sanitized_program_can_be_run),
        TEST(it_works_from_a_moved_install),
        TEST(variables_alone_do_the_same),
        TEST(a_descendant_that_cannot_load_a_plugin_carries_on),
        TEST(a_program_with_no_descriptors_to_spare_runs_without_the_plugin),
        TEST(a_warning_that_cannot_be_written_kills_nobody),
        TEST(the_last_callback_comes_as_late_as_the_plugin_allows),
        TEST(a_shorter_descriptor_works_and_its_tail_is_not_read),
        TEST(plugins_are_listed_and_shown),
        TEST(another_abi_is_a_finding_and_no_plugin_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The trace plugin, on an unmodified program. */
#include "reports.h"

#include <stdio.h>
#include <string.h>

#define TRACE(options) RUN "--plugin 'trace:" options "' -- "
#define UNMAPS "event=release cause=munmap caller=*/caller_"
#define DRAWN_UNMAPS "cat=release name=munmap args.caller=*/caller_"
#define CALLS "events=none,call=int unlink(str), call=double ldexp(double, int)"

static void events_have_time_thread_and_caller(void **state)
{
    const json_t *lines = parse_json_lines(TRACE("file=t.jsonl") WORKLOAD " known burst; cat t.*");
    assert_int_equal(count_matches(lines, UNMAPS "two.so"), 5);
    assert_int_equal(count_matches(lines, UNMAPS "one.so"), 4003);
    assert_int_equal(count_matches(lines, "event=load flags=replayed path=*/caller_one.so"), 1);
    assert_int_equal(number_at(find_match(lines, "event=end"), "dropped"), 0);
    const json_t *first = find_match(lines, UNMAPS "one.so");
    const json_t *later = find_match(lines, UNMAPS "two.so");
    assert_int_equal(number_at(later, "length"), 2 * UNIT);
    assert_int_equal(number_at(later, "tid"), number_at(later, "pid"));
    assert_true(json_real_value(json_object_get(first, "time")) <
                json_real_value(json_object_get(later, "time")));
    assert_string_equal(
        succeed("grep caller_one t.jsonl | grep -o '\"tid\":[0-9]*' | sort -u | wc -l").out, "5\n");
}

static void reals_are_printed_without_raising_a_flag(void **state)
{
    succeed("echo '#include <fenv.h>\n#include <math.h>\nint main(void) { feclearexcept(-1); "
            "volatile double x = fmax(0.1, -2); x = fmax(1e9, 999999999.5); "
            "x = fmax(5e-324, 1.7976931348623157e308); x = fmax(0.001, 0.00099); "
            "x = fmax(0, -INFINITY); x = fmax(1e22, NAN); "
            "return fetestexcept(FE_ALL_EXCEPT); }' | " CC " -fno-builtin -xc - -lm -o reals");
    succeed(TRACE("events=none,file=t,call=double fmax(double, double)") "./reals");
    assert_string_equal(
        succeed("grep -o '(.*)' t | tr -d '\n'").out,
        "(0.1, -2.0)(1.0e9, 999999999.5)(4.940656458e-324, 1.797693135e308)(0.001, 9.9e-4)"
        "(0.0, -inf)(1.0e22, nan)");
}

/* The timer's handler makes a traced call of its own, and jumps out of whatever is going on. */
static void jumps_out_of_traced_calls_lose_nothing(void **state)
{
    succeed("echo '#include <setjmp.h>\n#include <signal.h>\n#include <sys/mman.h>\n#include "
            "<unistd.h>\n"
            "static sigjmp_buf back; static void on_alarm(int number) { unlink(\"x\"); "
            "siglongjmp(back, 1); }"
            "int main(void) { signal(SIGALRM, on_alarm); for (volatile int i = 0; i < 100; i++)"
            " if (!sigsetjmp(back, 1)) for (ualarm(200, 0);; getppid()) munmap(mmap(0, 1, 0, 0x22, "
            "-1, 0), 1);"
            " return !unlink(\"x\"); }' | " CC " -xc - -o jumps");
    const json_t *trace =
        parse_json(TRACE("file=t.json,call=unlink,int getppid()") "./jumps; cat t.json");
    assert_int_equal(count_matches(trace, "name=unlink ph=B"), 101);
    assert_int_equal(number_at(find_match(trace, "name=end"), "args.dropped"), 0);
}

static void text_goes_to_stderr(void **state)
{
    const char *text = succeed(TRACE("") WORKLOAD " close-stderr known").err;
    assert_contains(text, " release cause=munmap address=0x");
    assert_contains(text, " length=131072 source=reloc");
    assert_contains(text, " caller=caller_two.so+0x");
    assert_contains(text, " end dropped=0\n");
}

static void calls_show_escaped_arguments_and_results(void **state)
{
    struct outcome outcome = succeed(TRACE(CALLS) WORKLOAD " strings");
    assert_string_equal(outcome.out, "-10\n");
    assert_contains(outcome.err, " call unlink(\"no \\\"such\\\"\\\\\\n\\x1b\\xff\xc3\xa9\") "
                                 "caller=plugin_workload+0x");
    assert_contains(outcome.err, " return unlink result=-1 errno=2\n");
    assert_contains(outcome.err, " call unlink(0x");
    assert_contains(outcome.err, " return unlink result=-1 errno=14\n");
    assert_contains(outcome.err, "xxx...\")");
    assert_contains(outcome.err, " call ldexp(-1.25, 3)");
    assert_contains(outcome.err, " return ldexp result=-10.0\n");

    const json_t *lines =
        parse_json_lines(TRACE(CALLS ",format=JSONL") WORKLOAD " strings 2>&1 >/dev/null");
    const json_t *call = find_match(lines, "event=call function=unlink");
    assert_string_equal(json_string_value(json_array_get(json_object_get(call, "arguments"), 0)),
                        "no \"such\"\\\n\x1b\\xff\xc3\xa9");
    assert_int_equal(number_at(find_match(lines, "event=return"), "errno"), 2);
    assert_null(strstr(succeed(TRACE(CALLS ",callers=libc.*") WORKLOAD " strings").err, "unlink"));
}

static void a_bare_name_is_enough_and_takes_its_aliases(void **state)
{
    succeed(
        "echo '#include <fcntl.h>\n#include <unistd.h>\nint main(int count, char **words) {"
        "char bytes[9]; return read(open(\"/dev/zero\", count - 1), bytes, count) != 1; }' | " CC
        " -xc - -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 -o fortified");
    const char *text = succeed(TRACE("events=none,call=open,read") "./fortified").err;
    assert_contains(text, " call open(\"/dev/zero\", 0, 0) caller=fortified+");
    assert_contains(text, " return read result=1\n");
    assert_refused(TRACE("call=unlnik") "true", "(did you mean unlink?)");
}

static void a_const_char_pointer_is_a_string_unless_a_length_follows(void **state)
{
    const char *text =
        succeed(TRACE("events=none,call=int unlink(const char* path),"
                      "call=int munmap(char const *, size_t)") WORKLOAD " strings known")
            .err;
    assert_contains(text, " call unlink(\"no ");
    assert_contains(text, " call munmap(0x");
    assert_refused(TRACE("call=int f(const char *, itn)") "true", "column 21");
}

static void it_can_trace_what_it_uses_itself(void **state)
{
    const char *text =
        succeed(TRACE("call=ssize_t write(int, ptr, size_t),call=int getpid(),"
                      "call=size_t strlen(str),callers=*") "cat " SOURCE_DIR "/.gitignore | cat")
            .err;
    assert_contains(text, " call write(1, 0x");
    assert_null(strstr(text, "caller=trace.so"));
}

static void a_bad_option_leaves_the_file_alone(void **state)
{
    assert_refused("echo old >t; " TRACE("file=t,call=int unlink(strr)") "echo ran", "column");
    assert_string_equal(succeed("cat t").out, "old\n");
    assert_refused(TRACE("file=absent/t") "echo ran", "absent/t: No such file");
    assert_refused(TRACE("buffer=1") "echo ran", "buffer must be");
}

static void perfetto_gets_slices_and_a_curve(void **state)
{
    const json_t *events = parse_json(TRACE("file=t.json,call=int unlink(str)") WORKLOAD
                                      " known peak strings >/dev/null; cat t.json");
    assert_int_equal(count_matches(events, "ph=B name=unlink"), 3);
    assert_int_equal(count_matches(events, "ph=E name=unlink"), 3);
    assert_string_equal(text_at(find_match(events, "ph=M name=process_name"), "args.name"),
                        "plugin_workload");
    /* Each map and release of the library's is followed by its point. */
    long long points[3] = {0};
    for (size_t i = 0; i < json_array_size(events); i++)
        if (strstr(text_at(json_array_get(events, i), "args.caller"), "caller_one")) {
            const json_t *point = json_array_get(events, i + 1);
            assert_string_equal(text_at(point, "ph"), "C");
            memmove(points, points + 1, 2 * sizeof *points);
            points[2] = number_at(point, "args.bytes");
        }
    assert_int_equal(points[0], points[1]);
    assert_int_equal(points[1] - points[2], 1024 * UNIT);
    events = parse_json(TRACE("format=perfetto") WORKLOAD " known child 2>&1 | cat");
    assert_int_equal(count_matches(events, DRAWN_UNMAPS "two.so"), 12);
}

static void the_curve_goes_on_after_the_main_thread_has_exited(void **state)
{
    const json_t *events =
        parse_json(TRACE("file=t.json,events=map") WORKLOAD " outlive-main; cat t.json");
    size_t maps = 0;
    for (size_t i = 0; i < json_array_size(events); i++)
        if (strstr(text_at(json_array_get(events, i), "args.caller"), "caller_one")) {
            assert_string_equal(text_at(json_array_get(events, i + 1), "ph"), "C");
            maps++;
        }
    assert_int_equal(maps, 1);
}

static void a_killed_program_leaves_a_whole_file(void **state)
{
    const json_t *events =
        parse_json(TRACE("file=t.json,writer=inline") WORKLOAD " known die; cat t.json");
    assert_int_equal(count_matches(events, DRAWN_UNMAPS "*"), 8);
    events =
        parse_json_lines(TRACE("file=t.jsonl,writer=inline") WORKLOAD " known die; cat t.jsonl");
    assert_int_equal(count_matches(events, UNMAPS "*"), 8);
    assert_int_equal(count_matches(events, "event=end"), 0);
}

static void the_processes_of_a_run_share_a_file_and_the_next_run_replaces_it(void **state)
{
    for (int run = 0; run < 2; run++) {
        const json_t *events = parse_json(
            TRACE("file=t.json") "sh -c '$0 burst & $0 burst child; wait; exec $0 known' " WORKLOAD
                                 "; cat t.json");
        assert_int_equal(count_matches(events, DRAWN_UNMAPS "one.so"), 8003);
        assert_int_equal(count_matches(events, DRAWN_UNMAPS "two.so"), 12);
    }
}

static void a_forked_child_gets_its_own_file_from_its_pid(void **state)
{
    succeed(TRACE("file=%p.json") WORKLOAD " known child");
    const json_t *events = parse_json("cat $(grep -l fork.child *.json)");
    assert_int_equal(count_matches(events, DRAWN_UNMAPS "*"), 7);
    events = parse_json("cat $(grep -l fork.parent *.json)");
    assert_int_equal(count_matches(events, DRAWN_UNMAPS "*"), 8);
}

static void a_lost_descriptor_is_opened_again(void **state)
{
    const json_t *events =
        parse_json(TRACE("file=t.json") WORKLOAD " reuse known; cat t.json data");
    assert_int_equal(count_matches(events, DRAWN_UNMAPS "*"), 8);
}

/* Nobody reads the FIFO until the program has ended. */
static void a_stalled_reader_costs_records_and_they_are_counted(void **state)
{
    struct outcome outcome = succeed("mkfifo pipe && exec 3<>pipe 4<pipe && " TRACE(
        "file=pipe,buffer=4k,events=none,call=int munmap(ptr, size_t),"
        "callers=caller_*") WORKLOAD " flood && exec 3>&- && grep -c munmap <&4");
    long written = 0, dropped = 0;
    assert_contains(outcome.err, "dropped ");
    assert_int_equal(sscanf(strstr(outcome.err, "dropped "), "dropped %ld", &dropped), 1);
    assert_int_equal(sscanf(outcome.out, "%ld", &written), 1);
    assert_true(written > 0 && dropped > 0);
    assert_int_equal(written + dropped, 8000);
}

static void a_reader_that_catches_up_is_told_what_it_missed(void **state)
{
    succeed("mkfifo pipe gate; exec 3<>pipe 4<pipe; " TRACE("file=pipe,format=jsonl,buffer=4k")
                WORKLOAD
            " flood gate known & timeout 60 sh -c 'dd if=pipe of=out iflag=nonblock 5>gate'; "
            "wait $! && exec 3>&- && cat <&4 >>out");
    const json_t *lines = parse_json_lines("cat out");
    long long missed = number_at(find_match(lines, "event=dropped"), "dropped");
    assert_true(missed > 0);
    assert_int_equal(number_at(find_match(lines, "event=end"), "dropped"), missed);
    assert_int_equal(count_matches(lines, UNMAPS "two.so"), 5);
}

static void neither_a_stalled_nor_a_closed_stderr_stops_the_program(void **state)
{
    succeed("mkfifo pipe && exec 3<>pipe && " TRACE("") WORKLOAD " burst 2>pipe");
    succeed("exec 3<>pipe 4>pipe 3<&- && " TRACE("") WORKLOAD " known 2>&4");
    succeed(TRACE("") WORKLOAD " known 2>&-");
}

/* The gate opens only once cat has seen the end of its input. */
static void a_daemon_does_not_keep_a_named_stream_open(void **state)
{
    const json_t *lines =
        parse_json_lines("mkfifo gate; " TRACE("file=/dev/stdout,format=jsonl") WORKLOAD
                         " child daemon | timeout 30 cat; status=$?; : >gate; exit $status");
    assert_int_equal(count_matches(lines, UNMAPS "two.so"), 7);
}

static void a_full_file_stays_valid(void **state)
{
    assert_contains(succeed("ulimit -f 64; " TRACE("file=t.json") WORKLOAD " known burst").err,
                    "dropped");
    assert_true(count_matches(parse_json("cat t.json"), "cat=release") > 0);
}

static void the_writer_thread_loses_nothing_and_ends_with_the_program(void **state)
{
    const json_t *lines = parse_json_lines(TRACE("file=t.jsonl,writer=thread") WORKLOAD
                                           " burst child end-main && cat t.jsonl");
    assert_int_equal(count_matches(lines, UNMAPS "*"), 4007);
    assert_int_equal(count_matches(lines, "event=end"), 2);
}

static void drops_are_counted_in_the_file(void **state)
{
    const json_t *lines =
        parse_json_lines(TRACE("file=t.jsonl,writer=thread,buffer=4k,events=none,callers=caller_*,"
                               "call=int munmap(ptr, size_t)") WORKLOAD " burst && cat t.jsonl");
    assert_int_equal(count_matches(lines, "function=munmap") +
                         number_at(find_match(lines, "event=end"), "dropped"),
                     8000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(events_have_time_thread_and_caller),
        TEST(reals_are_printed_without_raising_a_flag),
        TEST(jumps_out_of_traced_calls_lose_nothing),
        TEST(text_goes_to_stderr),
        TEST(calls_show_escaped_arguments_and_results),
        TEST(a_bare_name_is_enough_and_takes_its_aliases),
        TEST(a_const_char_pointer_is_a_string_unless_a_length_follows),
        TEST(it_can_trace_what_it_uses_itself),
        TEST(a_bad_option_leaves_the_file_alone),
        TEST(perfetto_gets_slices_and_a_curve),
        TEST(the_curve_goes_on_after_the_main_thread_has_exited),
        TEST(a_killed_program_leaves_a_whole_file),
        TEST(the_processes_of_a_run_share_a_file_and_the_next_run_replaces_it),
        TEST(a_forked_child_gets_its_own_file_from_its_pid),
        TEST(a_lost_descriptor_is_opened_again),
        TEST(a_stalled_reader_costs_records_and_they_are_counted),
        TEST(a_reader_that_catches_up_is_told_what_it_missed),
        TEST(neither_a_stalled_nor_a_closed_stderr_stops_the_program),
        TEST(a_daemon_does_not_keep_a_named_stream_open),
        TEST(a_full_file_stays_valid),
        TEST(the_writer_thread_loses_nothing_and_ends_with_the_program),
        TEST(drops_are_counted_in_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

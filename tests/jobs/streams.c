/* What the plugins of many ranks write to one stream, and the names of their files. */
#include "audit/harness.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void every_line_names_its_rank(void **state)
{
    static const char *const PLUGINS[] = {"stats", "heap", "trace", "align:bytes=64"};
    for (size_t i = 0; i < sizeof PLUGINS / sizeof *PLUGINS; i++) {
        must("PMI_RANK=41 RELTAP_LOG=info " AUDIT " run --plugin %s -- ls / 2>lines", PLUGINS[i]);
        assert_string_equal(must("test -s lines && ! grep -vE 'rank[ =]41\\b' lines"), "");
    }
    assert_null(strstr(must(AUDIT " run --plugin stats --plugin heap -- true 2>&1"), "rank"));
    must("PMI_RANK=41 " AUDIT " run --format json -- true 2>&1 | python3 -m json.tool");
}

/* A socket of packets shows where each write began and ended. */
static void a_long_report_is_written_in_whole_lines_that_a_pipe_keeps_whole(void **state)
{
    int ends[2], writes = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    must("PMI_RANK=1 " AUDIT " run --plugin heap:top=50 -- bash -c : 2>&%d", ends[1]);
    close(ends[1]);
    char text[2 * PIPE_BUF];
    for (ssize_t got; (got = read(ends[0], text, sizeof text)) > 0; writes++) {
        assert_in_range(got, 1, PIPE_BUF);
        assert_int_equal(text[got - 1], '\n');
    }
    close(ends[0]);
    assert_true(writes > 1);
}

/* Open MPI's launcher reads each rank's pipe like this. */
static void a_reader_of_blocks_gets_whole_lines(void **state)
{
    FILE *rank = popen("PMI_RANK=1 " AUDIT " run --plugin heap:top=50 -- bash -c : 2>&1", "r");
    char text[PIPE_BUF];
    int blocks = 0;
    for (;; blocks++) {
        /* It lags: once there is text, it gives the rank a moment in which to write more and end.
         */
        poll(&(struct pollfd){fileno(rank), POLLIN}, 1, -1);
        poll(&(struct pollfd){fileno(rank)}, 1, 30);
        ssize_t got = read(fileno(rank), text, sizeof text);
        if (got <= 0)
            break;
        assert_int_equal(text[got - 1], '\n');
    }
    assert_int_equal(pclose(rank), 0);
    assert_true(blocks > 1);
}

static void a_file_name_takes_the_job(void **state)
{
    must("SLURM_JOB_ID=77 SLURM_PROCID=0 " AUDIT " run --plugin stats:file=batch-%%j-%%r -- ls && "
         "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_STEP_ID=0 " AUDIT
         " run --plugin stats:file=task-%%j-%%r -- ls && ls batch-77-none task-77-0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_names_its_rank),
        cmocka_unit_test(a_long_report_is_written_in_whole_lines_that_a_pipe_keeps_whole),
        cmocka_unit_test(a_reader_of_blocks_gets_whole_lines),
        cmocka_unit_test(a_file_name_takes_the_job),
    };
    return cmocka_run_group_tests(tests, enter_scratch, NULL);
}

/* The threads, memory and output services. */
#include "lender.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const reltap_threads_service *threads;
static const reltap_memory_service *memory;
static const reltap_output_service *output;
static reltap_storage *storage;
static reltap_pool *pool;
static atomic_ulong total, retired;

/* A dead thread wrote it, which ThreadSanitizer cannot know. */
__attribute__((no_sanitize("thread"))) static void add_up(void *block, void *sum)
{
    *(atomic_ulong *)sum += *(unsigned long *)block;
}

static void open_storage(void)
{
    threads = host->query(RELTAP_SERVICE_THREADS);
    reltap_storage_options options = {sizeof options, sizeof(long), add_up, &retired};
    assert_int_equal(threads->open(host->session, &options, &storage), 0);
}

static void open_pool(void)
{
    memory = host->query(RELTAP_SERVICE_MEMORY);
    assert_int_equal(memory->open(host->session, &pool), 0);
}

static void count_in_destructor(void *block)
{
    *(unsigned long *)block += threads->get(storage) == block;
}

static void *count_twice(void *key)
{
    unsigned long *count = threads->get(storage);
    *count += *count == 0;
    pthread_setspecific(*(pthread_key_t *)key, count);
    return NULL;
}

static void a_block_outlives_its_threads_destructors_and_no_count_is_lost(void **state)
{
    enum { THREADS = 300 };
    pthread_key_t key;
    pthread_t thread;
    open_storage();
    pthread_key_create(&key, count_in_destructor);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&thread, NULL, count_twice, &key), 0);
        pthread_join(thread, NULL);
    }
    threads->each(storage, add_up, &total);
    assert_int_equal(total + retired, 2 * THREADS);
    /* Blocks do not pile up as threads come and go, except under ThreadSanitizer, where a dead
     * thread's record is not taken back. */
#ifndef __SANITIZE_THREAD__
    assert_true(retired > THREADS);
#endif
}

static int on_getppid(const reltap_link *link)
{
    unsigned long *calls = threads->enter(storage);
    if (calls) {
        *calls += getppid() > 0;
        threads->leave(calls);
    }
    return ((int (*)(void))link->next)();
}

static void the_guard_stops_a_hook_that_calls_itself_and_lasts_after_close(void **state)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    open_storage();
    reltap_hook_options options = {
        .size = sizeof options, .symbol = "getppid", .function = (reltap_function)on_getppid};
    assert_int_equal(hooks->add_hook(host->session, &options, NULL), 0);
    assert_true(getppid() > 0 && getppid() > 0);
    assert_int_equal(reltap_unload_plugin(lender), 0);
    assert_int_equal(*(unsigned long *)threads->get(storage), 2);
}

static atomic_ulong faults;

/* As one that writes a block out does, if `write` is hooked. A second round is a fault already. */
static void retire_through_hook(void *block, void *data)
{
    static _Thread_local bool inside;
    faults += inside;
    if (inside)
        return;
    inside = true;
    faults += getppid() <= 0 || threads->get(storage);
    inside = false;
    retired++;
}

static void *call_hooked_function(void *unused)
{
    faults += getppid() <= 0;
    const unsigned long *calls = threads->get(storage);
    faults += !calls || *calls != 1;
    return NULL;
}

static void a_hook_that_retire_reaches_does_not_retire_the_block_again(void **state)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    reltap_storage_options blocks = {sizeof blocks, sizeof(long), retire_through_hook, NULL};
    reltap_hook_options options = {
        .size = sizeof options, .symbol = "getppid", .function = (reltap_function)on_getppid};
    threads = host->query(RELTAP_SERVICE_THREADS);
    assert_int_equal(threads->open(host->session, &blocks, &storage), 0);
    assert_int_equal(hooks->add_hook(host->session, &options, NULL), 0);
    retired = 0;
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, call_hooked_function, NULL), 0);
        pthread_join(thread, NULL);
    }
    assert_int_equal(atomic_exchange(&faults, 0), 0);
#ifndef __SANITIZE_THREAD__
    assert_true(retired > 0);
#endif
}

/* Each block must come zeroed and aligned, and keep what is written to it. */
static void churn(unsigned rounds, unsigned char mark)
{
    enum { HELD = 4 };
    for (unsigned round = 0; round < rounds; round++) {
        size_t size = round % 500 == 499 ? 70000 : 1 + round % 90;
        unsigned char *blocks[HELD];
        for (int i = 0; i < HELD; i++) {
            blocks[i] = memory->allocate(pool, size);
            faults += (uintptr_t)blocks[i] % 16 || blocks[i][0] || blocks[i][size / 2] ||
                      blocks[i][size - 1];
            memset(blocks[i], mark + i, size);
        }
        for (int i = 0; i < HELD; i++) {
            faults += blocks[i][0] != mark + i || blocks[i][size - 1] != mark + i;
            memory->free(pool, blocks[i]);
        }
    }
}

static void churn_in_handler(int signal)
{
    churn(3, 200);
}

static void *churn_in_thread(void *mark)
{
    churn(30000, (unsigned char)(uintptr_t)mark);
    return NULL;
}

static void memory_is_never_shared_among_threads_and_signal_handlers(void **state)
{
    pthread_t workers[3];
    open_pool();
    signal(SIGUSR1, churn_in_handler);
    for (uintptr_t i = 0; i < 3; i++)
        pthread_create(&workers[i], NULL, churn_in_thread, (void *)(10 * i + 10));
    for (int i = 0; i < 300; i++, usleep(20))
        pthread_kill(workers[i % 3], SIGUSR1);
    for (int i = 0; i < 3; i++)
        pthread_join(workers[i], NULL);
    assert_int_equal(faults, 0);
}

static void count_event(const reltap_event *event, void *count)
{
    ++*(atomic_ulong *)count;
}

static bool is_mapped(const void *address)
{
    return msync((char *)address - (uintptr_t)address % (uintptr_t)getpagesize(), 1, MS_ASYNC) == 0;
}

static void memory_raises_no_event_is_reused_and_ends_with_the_plugin(void **state)
{
    static atomic_ulong events;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_MAP | RELTAP_EVENT_RELEASE |
                                                  RELTAP_EVENT_ALLOCATE,
                                        .callback = count_event,
                                        .data = &events};
    open_pool();
    assert_int_equal(reltap_subscribe(session, &options, NULL), 0);
    events = 0;
    void *small = memory->allocate(pool, 100), *large = memory->allocate(pool, 3 << 20);
    memory->free(pool, large);
    assert_ptr_equal(memory->allocate(pool, 4 << 20), large);
    assert_null(memory->allocate(pool, UINT64_MAX));
    assert_int_equal(events, 0);
    assert_int_equal(memory->open(session, &pool), -EINVAL);
    assert_true(is_mapped(small));
    assert_int_equal(reltap_unload_plugin(lender), 0);
    assert_false(is_mapped(small) || is_mapped(large));
}

static reltap_output *open_output(const char *name, uint32_t flags)
{
    reltap_output *out = NULL;
    output = host->query(RELTAP_SERVICE_OUTPUT);
    if (output->open(host->session, name, flags, &out) < 0)
        fail_msg("%s", reltap_error());
    return out;
}

static int descriptor_of(reltap_output *out)
{
    reltap_output_info info = {.size = sizeof info};
    assert_int_equal(output->get_info(out, &info), 0);
    return info.descriptor;
}

static void a_log_survives_a_reused_descriptor_and_a_child_gets_its_own(void **state)
{
    reltap_output *out = open_output("log-%p", 0);
    assert_int_equal(output->print(out, "%s\n", "one"), 4);
    int data = open("data", O_WRONLY | O_CREAT, 0600), taken = dup2(data, descriptor_of(out));
    assert_int_equal(output->print(out, "%2000s\n", "two"), 2001);
    pid_t child = fork();
    if (child == 0)
        _exit(output->write(out, "three\n", 6) != 6);
    waitpid(child, NULL, 0);
    assert_string_equal(run_shell("cat data log-%d | tr -d ' '", getpid()).out, "one\ntwo\n");
    assert_string_equal(run_shell("cat log-%d", child).out, "three\n");
    assert_int_equal(reltap_unload_plugin(lender), 0);
    assert_int_equal(close(taken) || close(data), 0);
}

static void a_report_replaces_its_file_when_it_is_sent(void **state)
{
    reltap_output *out = open_output("report", RELTAP_OUTPUT_REPORT);
    for (int i = 0; i < 30000; i++)
        output->print(out, "%d\n", i);
    assert_int_equal(access("report", F_OK), -1);
    assert_int_equal(output->send(out), 0);
    assert_int_equal(run_shell("seq 0 29999 | cmp - report").status, 0);
    output->print(out, "short");
    assert_int_equal(output->send(out), 0);
    assert_string_equal(run_shell("cat report").out, "short");
}

/* A last call may have interrupted malloc, which strerror calls to look for a translation. */
static void a_report_that_cannot_be_sent_allocates_nothing(void **state)
{
    static atomic_ulong allocations;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_ALLOCATE,
                                        .callback = count_event,
                                        .data = &allocations};
    reltap_output *out = open_output("/dev/full", RELTAP_OUTPUT_REPORT);
    setlocale(LC_MESSAGES, "C.UTF-8");
    assert_int_equal(reltap_subscribe(session, &options, NULL), 0);
    output->print(out, "lost");
    assert_int_equal(output->send(out), -ENOSPC);
    assert_int_equal(allocations, 0);
    assert_contains(reltap_error(), "No space left on device");
    setlocale(LC_MESSAGES, "C");
}

static void write_under_limits(void *unused)
{
    reltap_output *refused;
    close(STDIN_FILENO);
    reltap_output *out = open_output("limited", 0);
    assert_true(descriptor_of(out) > STDERR_FILENO);
    assert_int_equal(fcntl(STDIN_FILENO, F_GETFD), -1);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, RLIM_INFINITY}), 0);
    errno = 0;
    assert_int_equal(output->write(out, "x", 1), -EFBIG);
    assert_int_equal(errno, 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}), 0);
    assert_int_equal(output->open(host->session, "other", 0, &refused), -EMFILE);
    assert_contains(reltap_error(), "other: Too many open files");
}

static void limits_give_errors_and_no_descriptor_is_a_standard_one(void **state)
{
    in_child(write_under_limits, NULL, 60);
}

static char long_text[100000];

static void print_more_than_fits(void *unused)
{
    reltap_output *report = open_output("partial", RELTAP_OUTPUT_REPORT);
    struct rlimit before;
    getrlimit(RLIMIT_AS, &before);
    output->print(report, "first\n");
    setrlimit(RLIMIT_AS, &(struct rlimit){0, before.rlim_max});
    int64_t count = output->print(report, "%s", long_text);
    setrlimit(RLIMIT_AS, &before);
    assert_int_equal(output->send(report), count < 0 ? -ENOMEM : 0);
}

static void a_report_that_lost_a_print_is_not_sent_as_whole(void **state)
{
    memset(long_text, 'x', sizeof long_text - 1);
    in_child(print_more_than_fits, NULL, 60);
}

static void the_embedder_can_take_the_standard_streams_and_name_the_folder(void **state)
{
    char text[16] = "";
    int ends[2];
    reltap_output *out = open_output(NULL, 0);
    assert_int_equal(pipe(ends) || run_shell("mkdir below").status, 0);
    assert_int_equal(reltap_set_output(session, 999, NULL), -EBADF);
    assert_int_equal(reltap_set_output(session, ends[1], "below"), 0);
    close(ends[1]);
    output->print(out, "taken");
    output->print(open_output("-", 0), " too");
    assert_int_equal(reltap_set_output(session, -1, NULL), 0);
    assert_int_equal(read(ends[0], text, sizeof text), 9);
    assert_string_equal(text, "taken too");
    assert_int_equal(read(ends[0], text, sizeof text), 0);
    close(ends[0]);
    open_output("named", 0);
    assert_int_equal(access("below/named", F_OK), 0);
}

static void *write_long_text(void *out)
{
    output->write(out, long_text, sizeof long_text);
    return NULL;
}

static void a_write_that_is_under_way_never_reaches_the_programs_next_file(void **state)
{
    int ends[2];
    pthread_t writer;
    char bytes[4096];
    reltap_output *out = open_output(NULL, 0);
    assert_int_equal(pipe(ends) || fcntl(ends[1], F_SETFL, O_NONBLOCK), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, 1) < (int)sizeof long_text);
    assert_int_equal(reltap_set_output(session, ends[1], NULL) || close(ends[1]), 0);
    int ours = descriptor_of(out), data = open("next", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(pthread_create(&writer, NULL, write_long_text, out), 0);
    ssize_t count = read(ends[0], bytes, 1), arrived = 0;
    assert_int_equal(reltap_set_output(session, -1, NULL), 0);
    int taken = fcntl(data, F_DUPFD, ours);
    for (; count > 0; count = read(ends[0], bytes, sizeof bytes))
        arrived += count;
    pthread_join(writer, NULL);
    assert_int_equal(lseek(data, 0, SEEK_END), 0);
    assert_int_equal(arrived, sizeof long_text);
    assert_int_equal(close(taken) || close(data) || close(ends[0]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_block_outlives_its_threads_destructors_and_no_count_is_lost),
        TEST(the_guard_stops_a_hook_that_calls_itself_and_lasts_after_close),
        TEST(a_hook_that_retire_reaches_does_not_retire_the_block_again),
        TEST(memory_is_never_shared_among_threads_and_signal_handlers),
        TEST(memory_raises_no_event_is_reused_and_ends_with_the_plugin),
        TEST(a_log_survives_a_reused_descriptor_and_a_child_gets_its_own),
        TEST(a_report_replaces_its_file_when_it_is_sent),
        TEST(a_report_that_cannot_be_sent_allocates_nothing),
        TEST(limits_give_errors_and_no_descriptor_is_a_standard_one),
        TEST(a_report_that_lost_a_print_is_not_sent_as_whole),
        TEST(the_embedder_can_take_the_standard_streams_and_name_the_folder),
        TEST(a_write_that_is_under_way_never_reaches_the_programs_next_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

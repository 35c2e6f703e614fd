/* The trace plugin's writer, with other threads' steps forced at the worst moment. */
#include "trace/writer.h"
#include "support/support.h"

#include <string.h>

static char ring[256], written[256];
static struct writer writer = {.queue = {.capacity = sizeof ring, .bytes = ring}};
static unsigned takes;

size_t sink_write(struct sink *sink, char *lines, size_t length)
{
    strncat(written, lines, length);
    return length;
}

bool sink_is_gone(const struct sink *sink)
{
    return false;
}

__typeof__(queue_take) real_take __asm__("__real_queue_take"), racing_take
    __asm__("__wrap_queue_take");

/* One thread has taken the first line already, and another adds one just after we looked. */
size_t racing_take(struct queue *queue, char *lines, size_t capacity)
{
    size_t length = real_take(queue, lines, capacity);
    if (takes++)
        return length;
    sink_write(&writer.sink, lines, length);
    writer_add(&writer, "second\n", strlen("second\n"));
    return 0;
}

static void a_line_left_to_a_thread_that_found_none_is_written(void **state)
{
    assert_true(writer_add(&writer, "first\n", strlen("first\n")));
    assert_string_equal(written, "first\nsecond\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_left_to_a_thread_that_found_none_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

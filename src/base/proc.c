#include "base/proc.h"

#include "base/jump_guard.h"
#include "base/sys.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* No signal comes between a system call and the note of what it did. */
static void close_if_open(void *argument)
{
    long *file = argument;
    uint64_t mask = sys_block_signals();
    if (*file >= 0)
        sys2(SYS_close, *file, 0);
    *file = -1;
    sys_mask_signals(mask);
}

bool proc_with_file(const char *path, bool (*use)(long file, void *), void *argument)
{
    if (LOAD(sys_sandboxed, RELAXED))
        return false;
    long file = -1;
    jump_guard guard;
    jump_guard_push(&guard, close_if_open, &file);
    uint64_t mask = sys_block_signals();
    file = sys_open(path, O_RDONLY);
    sys_mask_signals(mask);
    bool result = file >= 0 && use(file, argument);
    close_if_open(&file);
    jump_guard_pop(&guard, false);
    return result;
}

struct visitor {
    bool (*visit)(const char *, void *);
    void *argument;
};

/* The buffer is small because a signal stack may be. */
static bool visit_lines(long file, void *argument)
{
    const struct visitor *visitor = argument;
    long got = 0;
    char buffer[1024] = "";
    size_t held = 0;
    bool any = false, more = true, skipping = false;
    while (more) {
        got = sys3(SYS_read, file, (long)(buffer + held), (long)(sizeof buffer - 1 - held));
        if (got == -EINTR)
            continue;
        if (got <= 0)
            break;
        any = true;
        held += (size_t)got;
        char *line = buffer, *end;
        for (; more && (end = memchr(line, '\n', held - (size_t)(line - buffer))); line = end + 1) {
            *end = '\0';
            more = skipping || visitor->visit(line, visitor->argument);
            skipping = false;
        }
        held -= (size_t)(line - buffer);
        memmove(buffer, line, held);
        if (more && held == sizeof buffer - 1) {
            more = skipping || visitor->visit(buffer, visitor->argument);
            skipping = true;
            held = 0;
        }
    }
    return any && got >= 0;
}

bool proc_each_line(const char *path, bool (*visit)(const char *, void *), void *argument)
{
    return proc_with_file(path, visit_lines, &(struct visitor){visit, argument});
}

uint64_t proc_number(const char **at, unsigned base)
{
    uint64_t value = 0;
    *at += strspn(*at, " ");
    for (;; ++*at) {
        unsigned digit = **at >= 'a' ? (unsigned)(**at - 'a') + 10 : (unsigned)(**at - '0');
        if (digit >= base || (**at > '9' && **at < 'a'))
            break;
        value = value * base + digit;
    }
    *at += **at != '\0';
    return value;
}

struct stat_field {
    int number;
    long value;
};

static bool find_stat_field(const char *line, void *argument)
{
    enum { AFTER_NAME = 3 };
    struct stat_field *field = argument;
    line = strrchr(line, ')');
    for (int number = AFTER_NAME; line && number <= field->number; number++)
        line = strchr(line + 1, ' ');
    if (line)
        field->value = (long)proc_number(&line, 10);
    return true;
}

long proc_stat_field_of(int process, int number)
{
    char buffer[32];
    struct text path = text_in(buffer, sizeof buffer);
    text_add(&path, process ? "/proc/" : "/proc/self");
    if (process)
        text_number(&path, (uint64_t)process, 10, 1);
    text_add(&path, "/stat");
    struct stat_field field = {number, -1};
    proc_each_line(buffer, find_stat_field, &field);
    return field.value;
}

long proc_stat_field(int number)
{
    return proc_stat_field_of(0, number);
}

#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void read_start(const char *path, char *buffer, size_t capacity)
{
    long length = 0, file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = syscall(SYS_read, file, buffer, capacity - 1);
        syscall(SYS_close, file);
    }
    buffer[length > 0 ? length : 0] = '\0';
}

static uint64_t leading_number(const char *text)
{
    uint64_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint64_t)(*text - '0');
    return number;
}

/* Numbered as in proc(5), from 3: the second may hold any character. */
static const char *stat_field(char *buffer, size_t capacity, int number)
{
    read_start("/proc/self/stat", buffer, capacity);
    const char *at = strrchr(buffer, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

void process_run(struct text *text)
{
    enum { START_TIME = 22, MAX_NAME = 64 };
    const char *given = secure_getenv("RELTAP_RUN");
    if (given) {
        text_escaped(text, given, true, MAX_NAME);
        return;
    }
    char buffer[512];
    text_number(text, (uint64_t)getpid(), 10, 1);
    text_add(text, "-");
    text_number(text, leading_number(stat_field(buffer, sizeof buffer, START_TIME)), 10, 1);
}

uint64_t process_mapped_bytes(void)
{
    char buffer[32];
    read_start("/proc/thread-self/statm", buffer, sizeof buffer);
    return leading_number(buffer) * (uint64_t)getpagesize();
}

/* The kernel reads the new mask before it finds that there is no such operation. */
static bool is_readable(uintptr_t page)
{
    return page && syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) != 0 &&
           errno != EFAULT;
}

bool process_read_string(const char *string, char *copy, size_t capacity)
{
    uintptr_t within_page = (uintptr_t)getpagesize() - 1;
    size_t length = 0;
    for (; length < capacity - 1; length++) {
        uintptr_t address = (uintptr_t)string + length;
        if ((!length || !(address & within_page)) && !is_readable(address & ~within_page))
            return false;
        if (!(copy[length] = string[length]))
            break;
    }
    copy[length] = '\0';
    return true;
}

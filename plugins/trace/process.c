#include "process.h"

#include "base/proc.h"
#include "base/sys.h"

#include <unistd.h>

static bool read_first_number(const char *line, void *number)
{
    *(uint64_t *)number = proc_number(&line, 10);
    return false;
}

uint64_t process_mapped_bytes(void)
{
    uint64_t pages = 0;
    proc_each_line("/proc/thread-self/statm", read_first_number, &pages);
    return pages * (uint64_t)getpagesize();
}

bool process_read_string(const char *string, char *copy, size_t capacity)
{
    uintptr_t within_page = (uintptr_t)getpagesize() - 1;
    size_t length = 0;
    for (; length < capacity - 1; length++) {
        uintptr_t address = (uintptr_t)string + length;
        if ((!length || !(address & within_page)) && !sys_readable((void *)address))
            return false;
        if (!(copy[length] = string[length]))
            break;
    }
    copy[length] = '\0';
    return true;
}

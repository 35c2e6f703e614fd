#include "holdings.h"

#include <stdio.h>
#include <string.h>

#include "support/support.h"

unsigned count_descriptors(void)
{
    return (unsigned)count_entries("/proc/self/fd");
}

unsigned count_mappings(const char *name)
{
    unsigned count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, name) != NULL;
    fclose(maps);
    return count;
}

#include "holdings.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "support/support.h"

unsigned count_descriptors(void)
{
    unsigned count = 0;
    DIR *entries = opendir("/proc/self/fd");
    assert_non_null(entries);
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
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

#include "pprof.h"

#include <stdio.h>
#include <string.h>

void need(const char *program)
{
    if (!have_program(program))
        skip_because("no %s", program);
}

struct measures read_profile(const char *files, const char *functions)
{
    long sum[7] = {0}, row[7];
    need("go");
    struct outcome outcome = run_shell("go tool pprof -raw -focus='%s' %s", functions, files);
    assert_string_equal(outcome.err, "");
    assert_contains(outcome.out, "alloc_objects/count alloc_space/bytes inuse_objects/count "
                                 "inuse_space/bytes[dflt] peak_space/bytes mapped_space/bytes "
                                 "mapped_peak_space/bytes");
    for (const char *line = outcome.out; (line = strchr(line, '\n')); line++)
        if (sscanf(line, "%ld %ld %ld %ld %ld %ld %ld:", row, row + 1, row + 2, row + 3, row + 4,
                   row + 5, row + 6) == 7)
            for (size_t i = 0; i < 7; i++)
                sum[i] += row[i];
    return (struct measures){{sum[0], sum[1], sum[2], sum[3]}, sum[4], sum[5], sum[6]};
}

void assert_counts(const char *files, const char *functions, struct counts expected)
{
    struct counts found = read_profile(files, functions).counts;
    if (memcmp(&found, &expected, sizeof found) != 0)
        fail_msg("%s has %ld blocks, %ld bytes; in use %ld, %ld", functions, found.alloc_objects,
                 found.alloc_space, found.inuse_objects, found.inuse_space);
}

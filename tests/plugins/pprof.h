/* Reading the heap plugin's profiles with pprof. */
#ifndef TESTS_PLUGINS_PPROF_H
#define TESTS_PLUGINS_PPROF_H

#include "reports.h"

#define HEAP(options) RUN "--plugin heap:" options " -- "

struct counts {
    long alloc_objects, alloc_space, inuse_objects, inuse_space;
};

struct measures {
    struct counts counts;
    long peak_space, mapped_space, mapped_peak_space;
};

/* Skips the test unless the program is there. */
void need(const char *program);

/* Sums what pprof shows for the stacks that pass through functions which match an expression.
 * `files` may have options too. */
struct measures read_profile(const char *files, const char *functions);

void assert_counts(const char *files, const char *functions, struct counts expected);

#endif

/* What the parts of reltap-bench itself share. */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include "bench.h"

/* The most rounds that any measure takes. */
extern unsigned round_limit;

/* Makes room for results that outlive the processes of the groups. */
void results_open(void);
void results_begin_group(const char *name);
void results_print_table(void);
void results_print_json(void);
unsigned results_missed(void);

void scratch_create(void);
void scratch_remove(void);

#endif

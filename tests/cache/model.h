/* Threads that map, unmap, get and put at random, beside a model of which pages are which. */
#ifndef TESTS_CACHE_MODEL_H
#define TESTS_CACHE_MODEL_H

#include "rig.h"

enum { MODEL_PAGES = 96, MODEL_THREADS = 4 };

/* A page's generation rises after each release of it. */
extern char *model_memory;
extern atomic_uint model_generations[MODEL_PAGES];

/* Whether a region is good for these pages, which nobody releases meanwhile. */
typedef bool (*model_check_fn)(const reltap_region *region, size_t first, size_t count,
                               unsigned thread);

/* Runs against the rig's cache. The seed is printed, and RELTAP_STRESS_SEED sets it. */
void model_run(model_check_fn is_fresh, unsigned steps);

#endif

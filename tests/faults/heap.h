/* A malloc that counts its blocks and can be made to fail. */
#ifndef TESTS_FAULTS_HEAP_H
#define TESTS_FAULTS_HEAP_H

#include <stdatomic.h>
#include <stdbool.h>

#pragma GCC visibility push(default)

extern atomic_long heap_blocks;

/* If set, it is asked before each allocation. */
extern bool (*heap_should_fail)(void);

#pragma GCC visibility pop

#endif

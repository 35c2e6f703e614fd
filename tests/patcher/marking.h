/* A hook that shows in a function's result, which in turn shows which definition was reached. */
#ifndef TESTS_MARKING_H
#define TESTS_MARKING_H

#include "harness/listener.h"

#include <link.h>

#define ELF_FIXTURE(name) FIXTURE("elf_" name)

/* What each adds to its argument. */
enum { PROVIDER = 1, OTHER_PROVIDER = 50, MARK = 1000 };

typedef int (*int_fn)(int);

/* Hooks an `int symbol(int)` to add MARK to its result. */
reltap_hook *mark(const char *symbol);

/* Calls the object's `int name(int)` with 0, twice, since the first call may bind a slot. */
int result_of(void *object, const char *name);

int constructor_result(void *object);

#endif

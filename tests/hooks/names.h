#ifndef TESTS_NAMES_H
#define TESTS_NAMES_H

/* How many functions names.S has: more than the library has stubs assembled. */
#define NAMES 20000

#endif

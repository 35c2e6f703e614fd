/* The parts of the suite that every transport passes. Each returns its number of failures. */
#ifndef TESTS_TRANSPORTS_SUITE_H
#define TESTS_TRANSPORTS_SUITE_H

#include "harness.h"

int test_calls(void);
int test_messages(void);
int test_peers(void);

#endif

/* The program that the tests attach to. Each mode prints "ready", goes on until it gets SIGUSR1 or
 * its own end comes, and exits with 0 if it noticed nothing. */
#ifndef TESTS_ATTACH_SUBJECT_H
#define TESTS_ATTACH_SUBJECT_H

#include <stdbool.h>

extern volatile int finished;

void say_ready(void);

#define CHECK(condition) check(condition, #condition)
void check(bool holds, const char *what);

/* Sleeps in the named system call. False if there is no such mode. */
bool block_in(const char *call);

/* Fills every register with its own value and checks them all, until `finished` is set. Returns 0,
 * or 1 if one changed. `wide` asks for AVX or SVE. */
int hold_registers(volatile int *until, int wide);

#endif

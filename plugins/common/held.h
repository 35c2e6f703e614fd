/* Descriptors in a program that knows nothing of them, and may close any and reuse its number.
 *
 * All of this is safe in a RELEASE callback. It makes raw system calls, which are no cancellation
 * points and which no I/O profiler wraps. */
#ifndef PLUGINS_COMMON_HELD_H
#define PLUGINS_COMMON_HELD_H

#include "base/write.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct held {
    int descriptor; /* -1 for none */
    int standard;   /* the program's own for the same file, if that is 1 or 2; else 0 */
    struct stat file;
};

/* Takes over a descriptor, or -1, and moves it out of the program's way. */
void held_take(struct held *held, int descriptor);

/* Keeps standard error, which many programs close in an exit handler. */
void held_take_stderr(struct held *held);

/* Notes whether the file is also standard error or standard output. */
void held_find_standard(struct held *held);

/* A descriptor that still leads to the file, or -1. */
int held_get(const struct held *held);

/* A standard stream stays usable for as long as the program keeps it. A forked child should let
 * go, for a daemon that held a pipe open would hang its reader. */
void held_drop(struct held *held);

#endif

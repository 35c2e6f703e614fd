/* Reading the text files of /proc, with no allocation. Safe inside a release. */
#ifndef BASE_PROC_H
#define BASE_PROC_H

#include <stdbool.h>
#include <stdint.h>

/* Returns use(descriptor, argument), or false if the file cannot be opened for reading. The
 * descriptor is closed even if the thread leaves by a jump. */
bool proc_with_file(const char *path, bool (*use)(long file, void *), void *argument);

/* Calls `visit` for each line, cut to 1,023 bytes, until it returns false. Returns whether there
 * were lines and none was lost. */
bool proc_each_line(const char *path, bool (*visit)(const char *line, void *), void *argument);

/* Reads a number after any spaces, and moves past the character that ends it. */
uint64_t proc_number(const char **at, unsigned base);

/* A field of /proc/self/stat, by its number in proc(5), or -1. */
enum {
    STAT_PARENT = 4,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_MAPPED_BYTES = 23,
    STAT_FIRST_BREAK = 47
};
long proc_stat_field(int number);

/* The same of any process, or of this one for 0. */
long proc_stat_field_of(int process, int number);

#endif

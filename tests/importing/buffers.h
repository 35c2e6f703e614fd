/* Buffers to register, and a way to pin them that needs no device. */
#ifndef TESTS_BUFFERS_H
#define TESTS_BUFFERS_H

#include "support/support.h"

enum { BUFFER_SIZE = 256 * 1024 };

/* Maps a buffer filled with `byte`, at `address` unless that is NULL. */
char *map_buffer(void *address, char byte);

/* Unmaps a buffer and maps another in its place. */
void replace_buffer(char *buffer, char byte);

/* Discards a buffer's pages and fills those that take their place. */
void discard_buffer(char *buffer, char byte);

/* A block that free gives back to the kernel, so that the next has its address and other pages. */
char *allocate_buffer(char byte);

/* Holds the page of one byte in a pipe, as a network card would hold it: it sees later writes to
 * that page, and not a page that takes its place. Neither call allocates. */
struct pin {
    int pipe;
};
struct pin pin_byte(void *address);
char read_pin(struct pin pin);
void unpin(struct pin pin);

/* For what another thread is about to bring about. */
#define assert_soon(condition)                                    \
    do {                                                          \
        for (int waits = 0; !(condition); waits++)                \
            wait_a_little(waits, #condition, __FILE__, __LINE__); \
    } while (0)
void wait_a_little(int waits, const char *condition, const char *file, int line);

#endif

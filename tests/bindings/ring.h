/* Real pins for the tests of every binding: one io_uring, and pages to pin. A call that fails gives
 * a negative errno. */
#ifndef TESTS_RING_H
#define TESTS_RING_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Replaces the ring, and returns its descriptor. With `slots` it gets an empty table of buffers. */
int ring_open(unsigned slots);

/* Pins pages in a slot of that table, or with NULL empties the slot. */
int ring_pin(unsigned slot, void *address, size_t length);

/* The byte that the kernel sends from `address`, through the pin in `slot`. */
int ring_send(unsigned slot, const void *address);

/* Maps new pages that are full of `byte`. Unless `address` is NULL, they replace those there. */
void *ring_fresh_pages(void *address, size_t length, int byte);

/* Maps pages that another process could cut. */
void *ring_shared_pages(size_t length);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

/* Two endpoints of the verbs provider in this process, and RDMA writes from one to the other. */
#ifndef TESTS_VERBS_LINK_H
#define TESTS_VERBS_LINK_H

#include "importing/buffers.h"

void open_link(void);
void close_link(void);

/* Registers the range, closes the registration, and returns its key. The provider gives each real
 * registration a new key, so the same key twice is a cache hit. */
uint64_t register_once(void *address, size_t length);

/* Registers and sends BUFFER_SIZE bytes. Returns how many arrived as something other than what the
 * buffer holds. */
size_t count_wrong_bytes(char *buffer);

#endif

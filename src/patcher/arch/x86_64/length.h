#ifndef PATCHER_ARCH_LENGTH_H
#define PATCHER_ARCH_LENGTH_H

#include <stddef.h>
#include <stdint.h>

/* The length of the instruction at `code`, or 0 for one that is not known for sure. */
size_t instruction_length(const uint8_t *code);

#endif

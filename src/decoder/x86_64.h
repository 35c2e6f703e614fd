#ifndef DECODER_X86_64_H
#define DECODER_X86_64_H

#include <stddef.h>
#include <stdint.h>

/* The length of the instruction at `code`, or 0 for one that is not known for sure. */
size_t x86_64_length(const uint8_t *code);

#endif

/* Each feeds arbitrary bytes to one of our parsers, and says whether it accepted them. */
#ifndef TESTS_AUDIT_FUZZ_TARGETS_H
#define TESTS_AUDIT_FUZZ_TARGETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool fuzz_elf(const uint8_t *data, size_t size);
bool fuzz_maps(const uint8_t *data, size_t size);
bool fuzz_cache(const uint8_t *data, size_t size);
bool fuzz_baseline(const uint8_t *data, size_t size);
bool fuzz_records(const uint8_t *data, size_t size);
bool fuzz_filter(const uint8_t *data, size_t size);
bool fuzz_text(const uint8_t *data, size_t size);

/* The bytes are machine code for either CPU, with an unwind table somewhere among them. */
bool fuzz_code(const uint8_t *data, size_t size);

/* The bytes are an object's .eh_frame_hdr and the .eh_frame that follows it. */
bool fuzz_frames(const uint8_t *data, size_t size);

/* The bytes are a process's whole memory, from address 0, with these things at fixed places. */
enum { FUZZ_R_DEBUG = 0x40, FUZZ_RELTAP_DEBUG = 0x100, FUZZ_OBJECT = 0x1000 };
bool fuzz_process(const uint8_t *data, size_t size);

#endif

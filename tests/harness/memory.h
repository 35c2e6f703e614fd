/* Looking at memory, and changing it, without any hook's knowing. */
#ifndef TESTS_MEMORY_H
#define TESTS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LARGE_BLOCK (64 * MIB) /* glibc always gives it a mapping of its own */
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

extern size_t page;

/* A system call that no site hears, like one in generated code. Returns -errno on failure. */
long inline_syscall(long number, long a, long b, long c, long d, long e, long f);

char *map_bytes(size_t length);
char *map_pages(size_t count);
char *page_above(const void *address);

/* The byte there, or -1 if it cannot be read. It raises no signal and is safe anywhere. */
int peek(const void *address);

/* Whether [start, start + length) holds the address. */
bool holds(const void *start, uint64_t length, const void *address);

/* Kilobytes of address space that the process has mapped. */
size_t mapped_kib(void);

/* Kilobytes of it that are in memory. */
size_t resident_kib(void);

/* The file-backed bytes and the protections of a loaded object. */
struct snapshot;

/* `segments` is PF_X for the code, or PF_W for the data and the GOT. `name` is part of the path. */
struct snapshot *take_snapshot(const char *name, unsigned segments);
size_t bytes_changed(const struct snapshot *snapshot);
bool protections_changed(const struct snapshot *snapshot);

/* Writes the snapshot's code back, as a patcher does when it undoes its own work. */
void restore_code(const struct snapshot *snapshot, int (*protect)(void *, size_t, int));

/* Mappings that are both writable and executable. */
size_t count_writable_code(void);

#endif

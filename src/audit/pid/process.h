/* Another process, read through /proc while it runs. Nothing here stops it or writes to it. */
#ifndef AUDIT_PROCESS_H
#define AUDIT_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "audit/output/memory.h"
#include "base/maps.h"

struct process {
    pid_t pid;
    char folder[64]; /* in /proc */
    int memory;
    int pagemap; /* -1 if the kernel has none */
    bool gone;   /* a read found that it has exited, or run another program */
    char *maps_text;
    ARRAY(struct mapping) mappings;        /* with whole paths, less any " (deleted)" */
    uint64_t program_headers, loader_base; /* from the auxiliary vector */
};

/* Returns NULL, or the cause of the failure, which the caller frees. Close it either way. */
char *process_open(struct process *process, pid_t pid);
void process_close(struct process *process);

/* Takes over the text of a maps file. */
void process_set_maps(struct process *process, char *text);

/* NULL where nothing is mapped. */
const struct mapping *process_mapping_at(const struct process *process, uint64_t address);

/* How many of the bytes could be read. */
size_t process_read_some(struct process *process, uint64_t address, void *to, size_t size);
bool process_read(struct process *process, uint64_t address, void *to, size_t size);

/* The word at an address, or 0 if it cannot be read. */
uint64_t process_word(struct process *process, uint64_t address);

/* A string: as much as can be read, up to a path's length. The caller frees it. */
char *process_string(struct process *process, uint64_t address);

/* Fills `copied` for `count` pages from `address`: whether the process may have its own copy of the
 * page, as it does once anyone has written to a private mapping of a file. */
void process_copied_pages(struct process *process, uint64_t address, size_t count, bool *copied);

/* Whether the mapping that holds an address has ever been writable; true if that is unknown. */
bool process_was_writable(const struct process *process, uint64_t address);

/* Whether a debugger, or any other tracer, is attached. */
bool process_is_traced(const struct process *process);

/* The value that a variable had when the process started, or NULL. The caller frees it. */
char *process_variable(const struct process *process, const char *name);

/* Our name for a thread that the process knows as `inner`, or 0 if it has exited. */
pid_t process_thread(const struct process *process, pid_t inner);

typedef ARRAY(pid_t) pid_list;

/* The ids of all processes, and of one's threads. The caller frees `items`. */
pid_list process_list(void);
pid_list process_threads(pid_t pid);

/* Appends the descendants that are alive, other than this program. */
void process_descendants(pid_t ancestor, pid_list *found);

#endif

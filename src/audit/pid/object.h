/* One object of a process, with the file that it was loaded from. */
#ifndef AUDIT_OBJECT_H
#define AUDIT_OBJECT_H

#include "audit/elf/image.h"
#include "audit/pid/process.h"

struct object {
    const char *path;
    uint64_t inode, bias;
    struct image image; /* empty if it could not be read */
    void *copy;         /* the image's bytes, if they had to come from the process's memory */

    char *loaded_as;     /* the loader's name for it */
    size_t space;        /* 0 unless it was loaded by dlmopen */
    bool repeated;       /* ld.so again, as it is listed in another namespace */
    bool initial;        /* in the global scope since the namespace began */
    bool preloaded;      /* by LD_PRELOAD, /etc/ld.so.preload or the loader's --preload */
    bool filtee;         /* loaded for a filter library, and listed before that */
    struct object *root; /* whose loading brought it in */
    ARRAY(struct object *) needs;
};

/* Reads the object that holds `address`, which must lie in its headers or its dynamic section.
 * Returns whether it could; close the object either way. */
bool object_open(struct object *object, struct process *process, uint64_t address);
void object_close(struct object *object);

bool object_is_vdso(const struct object *object);

/* The address in the process of a symbol that it exports, or 0. */
uint64_t object_symbol(const struct object *object, const char *name);

/* The initialised part of a writable segment, as it is in the process now; empty for any other
 * segment. The caller frees `items`. */
struct data_words {
    uint64_t address, *items;
    size_t count;
};
struct data_words object_read_data(const struct object *object, struct process *process,
                                   const Elf64_Phdr *segment);

/* Whether an address in the process lies in the object's code. */
bool object_has_code_at(const struct object *object, uint64_t address);

#endif

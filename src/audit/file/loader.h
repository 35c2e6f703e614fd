/* What one ld.so has built in, learned from its file without running it. */
#ifndef AUDIT_LOADER_H
#define AUDIT_LOADER_H

#include "audit/elf/image.h"

typedef ARRAY(char *) string_list;

struct loader {
    const struct cpu *cpu;
    string_list system_folders; /* each ends with a slash */
    /* What it tries inside each folder for this machine's CPU, best first. Each ends with a slash,
     * but for the last, which is empty. */
    string_list subfolders;
    char *lib;            /* what $LIB stands for */
    const char *platform; /* what $PLATFORM stands for */
    char *cache;          /* the bytes of ld.so.cache, or NULL */
    size_t cache_size;
    char *preloads; /* the text of ld.so.preload, or NULL */
};

/* Learns of the loader that would load `file`: the one that it names, or else this machine's. */
void loader_open(struct loader *loader, const struct image *file);
void loader_close(struct loader *loader);

#endif

/* The libraries that are known to hook memory functions. */
#ifndef AUDIT_INTERPOSERS_H
#define AUDIT_INTERPOSERS_H

#include "audit/pid/scan.h"

struct interposer {
    const char *name;
    const char *soname; /* a glob */
    /* Whether its own data says that it has hooked a function. A patch that was written over leaves
     * no other trace. */
    bool (*believes_hooked)(struct scan *scan, const struct object *object, const char *function);
    /* Whether another library passes events to it. May be NULL. */
    bool (*is_fed)(struct scan *scan);
    const char *setting; /* that makes it stop hooking, and do without */
};

/* Which known interposer an object is, or NULL. */
const struct interposer *interposer_of(const struct object *object);

/* Such as "Open MPI", or else the file's name. */
const char *interposer_name(const struct object *object);

/* A field of a struct that an object exports, or 0. */
int32_t exported_int(struct scan *scan, const struct object *object, const char *symbol,
                     size_t offset);

/* The record of one of reltap's plugins, an active one if there are several, or NULL. */
const json_t *plugin_named(const struct scan *scan, const char *name);

/* Whether reltap's mpi plugin tells this interposer of the releases that it misses. */
bool is_told(const struct scan *scan, const struct object *object);

bool is_part_of_open_mpi(const struct object *object);

/* Whether the memory component that this libopen-pal uses has this name. */
bool open_mpi_chose(struct scan *scan, const struct object *object, const char *name);

/* Whether Open MPI has told UCX that it will pass releases on. */
bool open_mpi_feeds_ucx(struct scan *scan);

#endif

/* The libraries that are known to hook memory functions. */
#ifndef AUDIT_HOOKERS_H
#define AUDIT_HOOKERS_H

#include "audit/pid/scan.h"

struct hooker {
    const char *name;
    const char *soname; /* a glob */
    /* Whether its own data says that it has hooked a function. A patch that was written over leaves
     * no other trace. */
    bool (*believes_hooked)(struct scan *scan, const struct object *object, const char *function);
    /* Whether another library passes events to it. May be NULL. */
    bool (*is_fed)(struct scan *scan);
    const char *setting; /* that makes it stop hooking, and do without */
};

/* NULL for any other object. */
const struct hooker *hooker_of(const struct object *object);

/* Such as "Open MPI", or else the file's name. */
const char *hooker_name(const struct object *object);

#endif

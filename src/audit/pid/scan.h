/* One look at one process. */
#ifndef AUDIT_SCAN_H
#define AUDIT_SCAN_H

#include "audit/pid/binding.h"
#include "audit/pid/tap.h"

#define FINDING_FOREIGN "foreign-patch"
#define FINDING_RELRO "writable-relro"
#define FINDING_UNMAPPED "unmapped-target"
#define FINDING_UNKNOWN "unknown-target"
#define FINDING_DEAF "deaf-hooker"
#define FINDING_SHARED "two-hookers"

enum code_scope { CODE_NONE, CODE_LIBC, CODE_ALL };

struct scan_options {
    enum code_scope code;
    bool list_untouched;
};

/* A hook that was found. */
struct claim {
    const char *function;
    const struct object *hooker; /* NULL for reltap */
    const struct object *place;
    bool in_code;
    bool behind_reltap; /* which calls it, as the slot's original */
};

struct scan {
    const struct scan_options *options;
    struct process process;
    struct loaded loaded;
    struct bindings bindings;
    struct tap tap;
    ARRAY(struct claim) claims;
    size_t slots;
    json_t *entries, *compared, *notes, *copies; /* for the record */
};

/* The process's record for the report, or NULL after reporting an error. */
json_t *scan_process(pid_t pid, const struct scan_options *options);

/* Makes the record, once the objects are listed. */
json_t *scan_objects(struct scan *scan);
void scan_free(struct scan *scan);

/* Its steps. */
bool check_slots(struct scan *scan, const struct object *object); /* false: not relocated yet */
void check_relro(struct scan *scan, const struct object *object);
void check_code(struct scan *scan, const struct object *object);
void check_conflicts(struct scan *scan);

#endif

/* One look at one process. */
#ifndef AUDIT_SCAN_H
#define AUDIT_SCAN_H

#include "audit/pid/binding.h"
#include "audit/pid/debug_block.h"

#define FINDING_FOREIGN "foreign-patch"
#define FINDING_RELRO "writable-relro"
#define FINDING_UNMAPPED "unmapped-target"
#define FINDING_UNKNOWN "unknown-target"
#define FINDING_DEAF "deaf-hooker"
#define FINDING_SHARED "two-hookers"
#define FINDING_UNFED "unfed-cache"
#define FINDING_LOST "lost-import"
/* These two are findings only if --fail-on names them. */
#define FINDING_PRELOAD "preload"
#define FINDING_INLINE "inline-syscall"

enum code_scope { CODE_NONE, CODE_LIBC, CODE_ALL };

struct scan_options {
    enum code_scope code;
    bool list_untouched;
    bool preload_is_finding, inline_is_finding;
    json_t
        *inline_calls; /* by file, those found so far, which saves reading it again; may be NULL */
};

/* One slot or piece of code that leads to a hook. */
struct found_hook {
    const char *function;
    const struct object *interposer; /* NULL for reltap */
    const struct object *place;
    bool in_code;
    bool behind_reltap; /* the slot leads to reltap, which calls this hook as the original */
};

struct scan {
    const struct scan_options *options;
    struct process process;
    struct loaded loaded;
    struct bindings bindings;
    struct reltap_patches patches;
    ARRAY(struct found_hook) hooks;
    size_t slots;
    json_t *entries, *compared, *notes, *reltaps; /* for the record */
};

/* The process's record for the report, or NULL after reporting an error. */
json_t *scan_process(pid_t pid, const struct scan_options *options);

/* Makes the record, once the objects are listed. */
json_t *scan_objects(struct scan *scan);
void scan_free(struct scan *scan);

/* The steps of scan_objects. Each adds its entries. */
bool check_slots(struct scan *scan, const struct object *object); /* false: not relocated yet */
void check_relro(struct scan *scan, const struct object *object);
void check_code(struct scan *scan, const struct object *object);
void check_inline_calls(struct scan *scan, const struct object *object);
void check_preloads(struct scan *scan);
void check_conflicts(struct scan *scan);
void check_caches(struct scan *scan); /* after check_conflicts */

/* Judges changed code at `address` if it is the PLT entry of a slot. Returns the address of its
 * end, or 0 if it is something else. */
uint64_t check_plt_entry(struct scan *scan, const struct object *object, uint64_t address);

/* "breakpoint" or "uprobe" if one lies at `address`, and then `length` gets its size; else NULL. */
const char *identify_trap(struct scan *scan, const struct object *object, uint64_t address,
                          size_t *length);

#endif

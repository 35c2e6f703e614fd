/* What the plugin uses of UCX 1.13 to 1.22. One build serves them all, though the layout of a
 * cache's parameters has changed among them. */
#ifndef UCX_UCM_H
#define UCX_UCM_H

#include <stddef.h>
#include <stdint.h>

typedef int8_t ucs_status;
enum { UCS_OK = 0, UCM_EVENT_VM_UNMAPPED = 1 << 17, UCM_HOOK_MODE_BISTRO = 2 };

/* The first members of ucm_global_config_t. */
struct ucm_settings {
    int log_level, enable_events, mmap_hook_mode;
};

typedef void ucm_callback(int event_type, void *event, void *argument);

struct libucm {
    void (*vm_munmap)(void *address, size_t length);
    void (*set_external)(int events);
    void (*unset_external)(int events);
    ucs_status (*set_handler)(int events, int priority, ucm_callback *callback, void *argument);
    void (*unset_handler)(int events, ucm_callback *callback, void *argument);
    void (*prevent_unload)(void);
};

/* The first members of a ucs_rcache_region_t. */
struct ucs_region {
    uintptr_t start, end;
};

struct ucs_rcache_ops {
    ucs_status (*mem_reg)(void *context, void *cache, void *argument, struct ucs_region *region,
                          uint16_t flags);
    void (*mem_dereg)(void *context, void *cache, struct ucs_region *region);
    void *others[2]; /* older versions have one */
};

/* These members of ucs_rcache_params_t follow the size of a region, and before 1.17 two alignments.
 * A ucs_rcache_t begins with a copy of its parameters. */
struct ucs_rcache_params {
    int ucm_events, priority;
    const struct ucs_rcache_ops *ops;
};

#endif

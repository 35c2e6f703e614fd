/* Everything needed to write a plugin. A plugin links nothing of reltap's: it exports one
 * descriptor, and reaches the host through service tables. A table's functions are the embedding
 * functions of the same names, less the prefix. */
#ifndef RELTAP_PLUGIN_H
#define RELTAP_PLUGIN_H

#include "align.h"
#include "backlog.h"
#include "coverage.h"
#include "events.h"
#include "hooks.h"
#include "loader.h"
#include "memory.h"
#include "output.h"
#include "stacks.h"
#include "threads.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_option_value {
    uint32_t size;
    uint32_t given; /* 0 if this is the fallback */
    const char *text;
    uint64_t number; /* as the option's type says; 0 for text */
} reltap_option_value;

/* Valid, with its session and option values, from `open` until `close` returns. A typed hook
 * can run later than that, so it must not use them. */
typedef struct reltap_host {
    uint32_t size;
    uint16_t abi_major;
    uint16_t abi_minor;
    reltap_session *session; /* the plugin's own: whatever is left in it ends with the plugin */
    /* Returns a service table, valid for the life of the process, or NULL if the host has none
     * of that name and revision. Callback-safe. */
    const void *(*query)(const char *name);
} reltap_host;

#define RELTAP_SERVICE_PLUGIN "reltap.plugin/1"
typedef struct reltap_plugin_service {
    uint32_t size;
    uint32_t reserved;
    /* An option's value or else its fallback; NULL if it has neither. `index` counts the values of
     * a RELTAP_OPTION_LIST, and is 0 for any other type. Callback-safe. */
    const reltap_option_value *(*option)(reltap_session *session, const char *name, uint32_t index);
    /* Sets what reltap_get_plugin_status and patch-audit show. Callback-safe. */
    void (*set_state)(reltap_session *session, uint32_t state, const char *detail);
    /* For `open` to say why it fails. Callback-safe. */
    int (*set_error)(int error, const char *message);
    /* A program whose threads all call pthread_exit ends with the last, so a plugin's own thread
     * must not outlast them. Give it a name that starts with "reltap/", ask this about once a
     * second, and end it when the answer is 1: only such threads are left. Callback-safe. */
    int (*program_has_ended)(void);
} reltap_plugin_service;

#define RELTAP_SERVICE_LOG "reltap.log/1"
typedef struct reltap_log_service {
    uint32_t size;
    uint32_t reserved;
    /* Not for use where a RELEASE callback's rules hold. */
    void (*message)(reltap_session *session, uint32_t level, const char *message);
    const char *(*error)(void); /* callback-safe */
} reltap_log_service;

#define RELTAP_SERVICE_EVENTS "reltap.events/1"
typedef struct reltap_events_service {
    uint32_t size;
    uint32_t reserved;
    int (*subscribe)(reltap_session *, const reltap_subscribe_options *, reltap_subscription **);
    int (*unsubscribe)(reltap_subscription *);
    int (*watch)(reltap_subscription *, const void *address, uint64_t length);
    int (*unwatch)(reltap_subscription *, const void *address, uint64_t length);
    int (*sync)(reltap_session *);
    int (*report_release)(reltap_session *, const void *address, uint64_t length, uint32_t flags);
    int (*get_coverage)(reltap_subscription *, reltap_coverage *);
    int (*get_statistics)(reltap_session *, reltap_statistics *);
    int (*find_object)(const void *address, reltap_object *);
    const char *(*event_name)(uint32_t type);
    const char *(*cause_name)(uint32_t cause);
} reltap_events_service;

/* Since ABI 1.2. */
#define RELTAP_SERVICE_CHECK "reltap.check/1"
typedef struct reltap_check_service {
    uint32_t size;
    uint32_t reserved;
    int (*watch_checked)(reltap_subscription *, const void *address, uint64_t length,
                         reltap_check **);
    int (*check_pages)(const reltap_check *, const void *address, uint64_t length);
    int (*check_close)(reltap_check *);
} reltap_check_service;

#define RELTAP_SERVICE_HOOKS "reltap.hooks/1"
typedef struct reltap_hooks_service {
    uint32_t size;
    uint32_t reserved;
    int (*add_hook)(reltap_session *, const reltap_hook_options *, reltap_hook **);
    int (*add_signature_hook)(reltap_session *, const reltap_signature_options *, reltap_hook **);
    int (*remove_hook)(reltap_hook *);
} reltap_hooks_service;

#define RELTAP_SERVICE_ALLOC "reltap.alloc/1"
typedef struct reltap_alloc_service {
    uint32_t size;
    uint32_t reserved;
    int (*request_alignment)(reltap_session *, uint64_t bytes, uint64_t from, reltap_alignment **);
    int (*withdraw_alignment)(reltap_alignment *);
} reltap_alloc_service;

/* Since ABI 1.1. Its functions are those of backlog.h, less "reltap_backlog_". */
#define RELTAP_SERVICE_BACKLOG "reltap.backlog/1"
typedef struct reltap_backlog_service {
    uint32_t size;
    uint32_t reserved;
    int (*open)(reltap_backlog **);
    int (*close)(reltap_backlog *);
    void (*add)(reltap_backlog *, const void *address, uint64_t length);
    int (*overlaps)(const reltap_backlog *, const void *address, uint64_t length);
    int (*drain)(reltap_backlog *, reltap_backlog_fn act, void *data);
    int (*descriptor)(reltap_backlog *);
} reltap_backlog_service;

/* Why a plugin gets a last call. More may be added: treat one that you do not know as EXEC. */
enum reltap_last_call {
    RELTAP_LAST_EXIT = 1,       /* exit, for a plugin that has no `at_exit` */
    RELTAP_LAST_QUICK_EXIT = 2, /* _exit, _Exit, quick_exit or MPI_Abort */
    RELTAP_LAST_FATAL = 3,      /* a signal is about to kill it */
    /* After the rest the process may go on, so the plugin must stay in working order. */
    RELTAP_LAST_EXEC = 4,    /* exec or daemon, which may fail */
    RELTAP_LAST_REQUEST = 5, /* the signal that the user named with signal=, or a numbered report */
    RELTAP_LAST_CHECKPOINT = 6 /* the plugin asked for it: see output.h. Since ABI 1.2 */
};

/* It must be initialised data, for the host reads it from the file before loading. Its functions
 * run with none of reltap's locks held and may do anything, except for `last_call`. */
typedef struct reltap_plugin_descriptor {
    uint32_t size;
    uint16_t abi_major; /* RELTAP_ABI_MAJOR */
    uint16_t abi_minor; /* RELTAP_ABI_MINOR, or the oldest that it can run on */
    const char *name;
    const char *version;
    const char *summary;
    const reltap_option *options; /* may be NULL */
    /* Returns 0 or a negative errno. Each load of the plugin calls it, with a host of its own. */
    int (*open)(const reltap_host *host, void **state);
    /* Its subscriptions and hooks are still live, so end those that use `state` before freeing
     * it. Not called after a failed `open`. May be NULL. */
    void (*close)(void *state);
    /* The process is in exit() with the plugin loaded; `close` will not follow. It runs before
     * the plugin's own destructors. Other threads may still be running, and events go on until it
     * unsubscribes. May be NULL or left out. */
    void (*at_exit)(void *state);
    /* The time to report, with a reltap_last_call. It may interrupt anything, the plugin's own
     * callbacks included, while other threads run on. So it must not use malloc or stdio or wait
     * for a lock; the callback-safe services work. Last calls never overlap each other, `close` or
     * `at_exit`, and a vfork child makes none. A plugin that has one gets the options `fatal` and
     * `signal` from the host. If it opens an output, SIGINT, SIGTERM and SIGHUP bring a last call
     * by default. May be NULL. Since ABI 1.1. */
    void (*last_call)(void *state, uint32_t occasion);
} reltap_plugin_descriptor;

/* The one symbol that a plugin defines. */
RELTAP_API extern const reltap_plugin_descriptor reltap_plugin_entry;

#ifdef __cplusplus
}
#endif
#endif

/* Loading plugins into a session, and looking at them without loading. */
#ifndef RELTAP_LOADER_H
#define RELTAP_LOADER_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reltap_plugin reltap_plugin;

/* `spec` is "NAME[:key=value,...]". A NAME with a slash is a file; any other is looked for along
 * RELTAP_PLUGIN_PATH and then beside the library. The ABI version and the options are checked
 * before any of the plugin's code runs. `plugin` may be NULL.
 *
 * Fails with -ENOENT for no such plugin, -ENOEXEC for a file that is no plugin or is damaged,
 * -EPROTO for another ABI version, -EINVAL for a bad option, or as the plugin's `open` does. */
RELTAP_API int reltap_load_plugin(reltap_session *session, const char *spec,
                                  reltap_plugin **plugin);

/* Closes the plugin and ends whatever it left behind. */
RELTAP_API int reltap_unload_plugin(reltap_plugin *plugin);

/* Sends what the session's plugins write to standard error or standard output through the output
 * service to a copy of `descriptor` instead, or with -1 back there. That holds for plugins loaded
 * before or after, but not in a forked child. Unless `folder` is NULL, it is where the relative
 * file names of plugins loaded afterwards lead. Since ABI 1.1. */
RELTAP_API int reltap_set_output(reltap_session *session, int descriptor, const char *folder);

enum reltap_plugin_state {
    RELTAP_PLUGIN_WAITING = 1, /* for something to work on, such as a library not yet loaded */
    RELTAP_PLUGIN_READY = 2,   /* offered to its user, who has yet to take it up */
    RELTAP_PLUGIN_ACTIVE = 3,  /* in use; also the state of a plugin that never says */
    RELTAP_PLUGIN_DECLINED = 4 /* standing aside, for the reason in `detail` */
};

typedef struct reltap_plugin_status {
    uint32_t size;
    uint32_t state; /* reltap_plugin_state */
    char detail[256];
} reltap_plugin_status;

RELTAP_API int reltap_get_plugin_status(reltap_plugin *plugin, reltap_plugin_status *status);

enum reltap_option_type {
    RELTAP_OPTION_TEXT = 1,
    RELTAP_OPTION_BOOL = 2,   /* on, off, yes, no, true, false, 1, 0; a bare key is on */
    RELTAP_OPTION_SIZE = 3,   /* 12288, 12k, 12KiB, 0x3000 */
    RELTAP_OPTION_CHOICE = 4, /* one of `choices`; `number` is its position */
    RELTAP_OPTION_SET = 5,    /* "a,b" of `choices`, all or none; `number` has 1 << position */
    RELTAP_OPTION_LIST = 6    /* text, kept each time it is given */
};

/* A plugin declares its options in an array that ends with a zeroed entry, and whose stride is the
 * `size` of each. When a key is repeated
 * a set or a list gathers the values, and any other type takes the last. */
typedef struct reltap_option {
    uint32_t size;
    uint32_t type; /* reltap_option_type */
    const char *name;
    const char *fallback; /* the value when none is given, as it would be typed; may be NULL */
    const char *help;
    const char *choices; /* such as "text|jsonl" */
} reltap_option;

/* What a plugin needs of the process, as far as its file shows. */
enum reltap_plugin_need {
    RELTAP_NEEDS_LIBRARIES = 1 << 0, /* it links libraries besides glibc's */
    RELTAP_NEEDS_LOOKUP = 1 << 1 /* it calls dlopen or dlsym, perhaps on the program's libraries */
};

/* What a plugin's file says. Whatever could not be read is 0 or NULL. */
typedef struct reltap_plugin_info {
    uint32_t size;
    uint16_t abi_major;
    uint16_t abi_minor;
    const char *path;    /* absolute */
    const char *problem; /* why it would be refused, or NULL */
    const char *name;
    const char *version;
    const char *summary;
    const reltap_option *const *options; /* never NULL; ends with NULL */
    uint32_t needs;                      /* reltap_plugin_need bits; since ABI 1.1 */
    uint32_t reserved;
} reltap_plugin_info;

/* Runs on the calling thread and may do anything. `info` lives until it returns. */
typedef void (*reltap_plugin_info_fn)(const reltap_plugin_info *info, void *data);

/* Makes the checks of reltap_load_plugin and fails as it would, but runs none of the plugin's
 * code. `callback`, which may be NULL, is called if a file was found, even one that is refused. */
RELTAP_API int reltap_inspect_plugin(const char *spec, reltap_plugin_info_fn callback, void *data);

/* Inspects each file that a bare NAME could find, in the order of the names. Returns how many. */
RELTAP_API int reltap_list_plugins(reltap_plugin_info_fn callback, void *data);

#ifdef __cplusplus
}
#endif
#endif

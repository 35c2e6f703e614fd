/* A plugin in a session of its own. */
#ifndef TESTS_LOADING_H
#define TESTS_LOADING_H

#include "harness/listener.h"
#include "importing/buffers.h"

struct plugin {
    reltap_session *session;
    reltap_plugin *handle;
};

struct plugin load_plugin(const char *spec);
void close_plugin(struct plugin plugin);
uint32_t state_of(struct plugin plugin);

/* Discards a buffer's pages and fills the new ones with 'b'. Between the release's event and its
 * system call, another thread runs `meanwhile`. */
void discard_around(char *buffer, void (*meanwhile)(char *buffer));

/* `hits` looks a buffer up in a cache. It must never hit on a file's private pages, nor on shared
 * ones that another process has cut; before the cut it hits on those if `checks_shared`. */
void assert_cuts_are_noticed(bool (*hits)(const char *buffer), bool checks_shared);

/* `hits` misses in a child that no fork handler has run in, and still hits in the parent. */
void assert_child_misses(bool (*hits)(const char *buffer), const char *cached);

/* `part` must be in the state's detail. */
#define assert_state(plugin, state, part) check_state(plugin, state, part, __FILE__, __LINE__)
void check_state(struct plugin plugin, uint32_t state, const char *part, const char *file,
                 int line);

#endif

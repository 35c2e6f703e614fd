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

/* `part` must be in the state's detail. */
#define assert_state(plugin, state, part) check_state(plugin, state, part, __FILE__, __LINE__)
void check_state(struct plugin plugin, uint32_t state, const char *part, const char *file,
                 int line);

#endif

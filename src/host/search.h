/* Where plugins are: along RELTAP_PLUGIN_PATH, and then in reltap/ beside the library. */
#ifndef HOST_SEARCH_H
#define HOST_SEARCH_H

#include <stddef.h>

/* Gives the absolute path of a plugin's file, for the caller to free. */
int search_plugin(const char *name, char **path);

/* The names that the search path offers, sorted and each once. */
struct names {
    char **items;
    size_t count;
};

/* Free the names either way. */
int search_names(struct names *names);
void names_free(struct names *names);

#endif

/* The values of a plugin's options. */
#ifndef HOST_OPTIONS_H
#define HOST_OPTIONS_H

#include <reltap/plugin.h>

struct setting;

/* Reads "key=value,...", which may be NULL and is cut up, and adds the fallbacks. The settings
 * refer to `declared`. Free them either way. */
int options_parse(struct setting **settings, const reltap_option *const *declared, char *text);
void options_free(struct setting *settings);

/* A copy of a text, to be freed, with the home folder for a leading "~/", which no shell expands in
 * the middle of a word. NULL if memory has run out. */
char *options_expand_home(const char *text);

const reltap_option_value *options_find(const struct setting *settings, const char *name,
                                        uint32_t index);

#endif

/* Settings as people type them. Nothing here allocates, or depends on the locale. */
#ifndef BASE_PARSE_H
#define BASE_PARSE_H

#include <stdbool.h>
#include <stdint.h>

/* Cuts the next item off a list, in place, and trims it. A separator between parentheses or double
 * quotes is part of its item, and empty items are passed over. NULL at the end. */
char *parse_item(char **list, char separator);

/* Cuts "key = value" in place, so that `item` is the key. Returns the value, trimmed and without
 * enclosing double quotes, or NULL if there is no `separator`. */
char *parse_value(char *item, char separator);

/* parse_item for RELTAP_PLUGINS. Semicolons separate plugins, and so does a comma after a name with
 * no options. */
char *parse_plugin_spec(char **list);

/* Whether such an item is for this plugin, by its name or by its file. */
bool parse_names_plugin(const char *spec, const char *name);

/* Whether two words are the same but for case, and for '-' against '_'. */
bool parse_equal(const char *one, const char *other);

/* The position of `text` among `choices`, such as "text|jsonl", or -1. */
int parse_choice(const char *text, const char *choices);

/* on, off, yes, no, true, false, 1 or 0. */
bool parse_bool(const char *text, bool *value);

/* 12288, 0x3000, 12k, 12 KB or 12KiB; likewise M, G and T. A unit is always a power of 1024. */
bool parse_size(const char *text, uint64_t *value);

/* The best guess so far at what a mistyped name meant. Start with all of it zero. */
typedef struct nearest_name {
    char name[64];  /* empty while no name is near enough to suggest */
    unsigned edits; /* letters to add, drop, change or swap to get there */
} nearest_name;

/* Offers `names`, such as "stats" or "text|jsonl", as what `typed` meant, and keeps the nearest in
 * `best`. Call it again for more names. A name is near if it starts with `typed`, or if about a
 * third of its letters or fewer need an edit. */
void parse_nearest(nearest_name *best, const char *typed, const char *names);

#endif

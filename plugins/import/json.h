/* The JSON that a report's lines and a rank's record share. Each function adds `before` first. All
 * are callback-safe. */
#ifndef IMPORT_JSON_H
#define IMPORT_JSON_H

#include "base/text.h"
#include "import/accounts.h"

/* Names are cut to about this length, so that a cache's text fits in PIPE_BUF. */
enum { LONGEST_PATH = 120 };

/* A count below zero, or a NULL string, is null. */
void json_add_count(struct text *text, const char *before, int64_t count);
void json_add_string(struct text *text, const char *before, const char *string, size_t limit);

/* A cache's members, and the brace that ends their object. */
void json_add_cache(struct text *text, const char *before, enum cache cache);

#endif

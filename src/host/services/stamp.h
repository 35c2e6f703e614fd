/* The text near the end of a report's file by which the other processes of a run know whose it is.
 * All of this is safe inside a release. */
#ifndef HOST_SERVICES_STAMP_H
#define HOST_SERVICES_STAMP_H

#include "base/text.h"

enum { STAMP_BYTES = 256, STAMP_REACH = 2 * STAMP_BYTES };

enum stamp_field {
    STAMP_RUN,     /* a hash of its name */
    STAMP_LAUNCH,  /* a hash of the job and step that started the ranks, or 0 */
    STAMP_RANK,    /* plus 1 */
    STAMP_PID,     /* with the next, it tells one writer from all others */
    STAMP_OPENED,  /* nanoseconds since 1970 */
    STAMP_WRITTEN, /* the same */
    STAMP_STANDING,
    STAMP_WEIGHT,
    STAMP_FIELDS
};

struct stamp {
    uint64_t fields[STAMP_FIELDS];
    char program[32];
};

void stamp_format(const struct stamp *stamp, struct text *text);

/* Reads the last stamp in some bytes, which a NUL follows. False if they have none. */
bool stamp_parse(const char *bytes, size_t length, struct stamp *stamp);

/* Whether `theirs` is another writer's, and of the same run: it has the run's name, is from another
 * rank of one launch, or was written since `ours` began. */
bool stamp_must_be_kept(const struct stamp *theirs, const struct stamp *ours);

/* Whether `ours` is more likely to be of the process that the user meant. */
bool stamp_outranks(const struct stamp *ours, const struct stamp *theirs);

#endif

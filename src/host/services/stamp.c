#include "host/services/stamp.h"

#include "base/proc.h"

#include <string.h>

static const char MARK[] = "reltap-stamp-1 ";

void stamp_format(const struct stamp *stamp, struct text *text)
{
    text_add(text, MARK);
    for (size_t i = 0; i < STAMP_FIELDS; i++) {
        text_number(text, stamp->fields[i], 10, 1);
        text_add(text, " ");
    }
    text_add(text, stamp->program);
    text_add(text, " .");
}

bool stamp_parse(const char *bytes, size_t length, struct stamp *stamp)
{
    const char *at = NULL, *end = bytes + length;
    for (const char *mark = bytes; (mark = memmem(mark, (size_t)(end - mark), MARK, strlen(MARK)));)
        at = mark += strlen(MARK);
    if (!at)
        return false;
    for (size_t i = 0; i < STAMP_FIELDS; i++)
        stamp->fields[i] = proc_number(&at, 10);
    size_t letters = strcspn(at, " /\n");
    if (letters >= sizeof stamp->program || strncmp(at + letters, " .", 2) != 0)
        return false;
    *(char *)mempcpy(stamp->program, at, letters) = '\0';
    return true;
}

bool stamp_must_be_kept(const struct stamp *theirs, const struct stamp *ours)
{
    const uint64_t *one = theirs->fields, *other = ours->fields;
    if (one[STAMP_PID] == other[STAMP_PID] && one[STAMP_OPENED] == other[STAMP_OPENED])
        return false;
    return one[STAMP_RUN] == other[STAMP_RUN] || one[STAMP_WRITTEN] >= other[STAMP_OPENED] ||
           (one[STAMP_LAUNCH] && one[STAMP_LAUNCH] == other[STAMP_LAUNCH] &&
            one[STAMP_RANK] != other[STAMP_RANK]);
}

bool stamp_outranks(const struct stamp *ours, const struct stamp *theirs)
{
    enum stamp_field by = ours->fields[STAMP_STANDING] != theirs->fields[STAMP_STANDING]
                              ? STAMP_STANDING
                              : STAMP_WEIGHT;
    return ours->fields[by] > theirs->fields[by];
}

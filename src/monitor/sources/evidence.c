#include "monitor/sources/evidence.h"

#include "base/foreign_thread.h"
#include "monitor/sources/rings.h"
#include "patcher/sites.h"

#include <stdio.h>
#include <string.h>

static bool escape;

static const char *find_go(void)
{
    static char text[160];
    const struct object *object = objects_first();
    while (object && !object->is_go)
        object = object->next;
    if (object)
        snprintf(text, sizeof text, "Go makes its own system calls, in %s",
                 basename(object->abi.path));
    return object ? text : NULL;
}

const char *evidence_find(void)
{
    const char *code = sites_missed_elsewhere();
    code = code ? code : find_go();
    if (!code && LOAD(foreign_threads, SEQ_CST) != FOREIGN_NONE)
        code = "a thread has thread-local storage that is not glibc's";
    STORE(escape, code != NULL, SEQ_CST);
    return code ? code : rings_evidence();
}

bool evidence_lies_in(const struct object *object)
{
    return object->sites.missed.why || object->is_go;
}

bool inline_calls_escape(void)
{
    return LOAD(escape, SEQ_CST);
}

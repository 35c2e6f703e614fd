/* Threads that glibc did not start, and whose thread pointer is another runtime's or is null. Our
 * code would crash on their thread-local storage, so their system calls are let through unheard. */
#ifndef BASE_FOREIGN_THREAD_H
#define BASE_FOREIGN_THREAD_H

#include "base/sys.h"

/* Call it once, in one of glibc's threads, before any system call is redirected. */
void foreign_threads_prepare(void);

/* Whether the calling thread is one. It uses no thread-local storage, and is safe anywhere. */
bool thread_is_foreign(void);

/* One is noted before its first call is let through, or before its start. It cannot run callbacks,
 * so each thread that finds FOREIGN_UNTOLD tells the subscribers before it trusts a cache. */
enum { FOREIGN_NONE, FOREIGN_UNTOLD, FOREIGN_TOLD };
INTERNAL uint8_t foreign_threads;
void foreign_threads_note(void);

static inline bool foreign_threads_are_untold(void)
{
    return LOAD(foreign_threads, ACQUIRE) == FOREIGN_UNTOLD;
}

#endif

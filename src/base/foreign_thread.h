/* Threads that glibc did not start, and whose thread pointer is another runtime's or is null. Our
 * code would crash on their thread-local storage, so their system calls are let through unheard. */
#ifndef BASE_FOREIGN_THREAD_H
#define BASE_FOREIGN_THREAD_H

#include <stdbool.h>

/* Call it once, in one of glibc's threads, before any system call is redirected. */
void foreign_threads_prepare(void);

/* Whether the calling thread is one. It uses no thread-local storage, and is safe anywhere. */
bool thread_is_foreign(void);

/* Whether one has been found, or has been noted before its start. */
bool foreign_threads_exist(void);
void foreign_threads_note(void);

#endif

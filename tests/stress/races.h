/* ThreadSanitizer cannot see a page pass to another thread by way of a system call. Between these
 * calls it ignores the calling thread's reads and writes. Without it they do nothing. */
#ifndef TESTS_RACES_H
#define TESTS_RACES_H

void races_ignore(void);
void races_heed(void);

#endif

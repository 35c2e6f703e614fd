/* The kernel source's userfaultfd. All but opening it is safe inside a release. */
#ifndef MONITOR_SOURCES_USERFAULT_H
#define MONITOR_SOURCES_USERFAULT_H

#include <stdbool.h>

/* Returns 0, or a negative errno and in *what the step that failed. */
int userfault_open(const char **what);
void userfault_close(void);

/* The descriptor, or -1 if there is none or it has been found closed. */
int userfault_file(void);

/* Whether that number still is our userfaultfd: the program may close it and open another file. */
bool userfault_is_ours(void);

/* A child has its parent's descriptor until our fork handler runs, and after _Fork for good. */
bool userfault_is_inherited(void);

/* Whether the kernel lets a userfaultfd unregister only its own ranges. */
bool userfault_checks_owner(void);

/* An ioctl on it. -ECHILD if it is inherited. */
long userfault_control(unsigned long request, void *argument);

/* Gives -EAGAIN from before any release of registered memory takes effect until its event is read.
 */
long userfault_probe(void);

/* A page that is always registered. Discarding it returns once the event has been read. */
void *userfault_spare_page(void);
void userfault_discard_spare_page(void);

#endif

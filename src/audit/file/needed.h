/* The libraries that loading a file would bring in. */
#ifndef AUDIT_NEEDED_H
#define AUDIT_NEEDED_H

/* Calls `visit` for each in load order, and reports those that are missing. */
void needed_walk(const char *path, void (*visit)(const char *path, void *data), void *data);

#endif

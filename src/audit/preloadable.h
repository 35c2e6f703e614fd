/* Whether a program will obey LD_PRELOAD. */
#ifndef AUDIT_PRELOADABLE_H
#define AUDIT_PRELOADABLE_H

/* Finds a command as a shell would. The caller frees the path; NULL if there is none. */
char *find_command(const char *name);

/* Why nothing can be preloaded into a program, for the caller to free, or NULL if it can. */
char *preload_obstacle(const char *path);

#endif

/* The run that a process is part of, and how likely it is to be the one that the user meant. */
#ifndef HOST_SERVICES_RUN_H
#define HOST_SERVICES_RUN_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct run {
    char name[80];    /* the same in all its processes; fit for a JSON string */
    char program[32]; /* this process's; fit for a file's name */
    bool is_wrapper;  /* a shell, a launcher or the like */
    bool is_preloaded;
    bool is_named;          /* by the run's command line */
    pid_t process, session; /* of the run's oldest ancestor with this program, or of itself */
};

void run_find(struct run *run);

/* Higher for a likelier process: 0 for a wrapper, and less for a fork than for its parent, unless
 * it has become a daemon. Safe inside a release. */
uint64_t run_standing(const struct run *run);

#endif

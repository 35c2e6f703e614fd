/* A process's place in a parallel job, from the variables that its launcher has set. */
#ifndef BASE_RANK_H
#define BASE_RANK_H

#include <stdbool.h>
#include <sys/types.h>

/* A number that is not known is -1, and a name is empty. */
struct rank_info {
    long rank;
    long local_rank; /* among the ranks of its node */
    long size;       /* how many ranks were launched together */
    char job[64];    /* the scheduler's name for the job */
    char step[128];  /* the launcher's name for one launch within the job */
};

/* Of this process. A batch script has a job, but no rank. These two allocate nothing. */
struct rank_info rank_of_self(void);
long mpi_rank(void);

/* Of another process, as it was started. False if its environment cannot be read. */
bool rank_of_process(pid_t pid, struct rank_info *info);

/* Whether a command or its path names a program that starts ranks. */
bool is_launcher(const char *command);

#endif

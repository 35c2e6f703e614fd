#include "base/helper_thread.h"

#include "base/proc.h"
#include "base/sys.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

struct start {
    const char *name;
    void *(*run)(void *);
    void *argument;
    uint32_t taken;
};

/* A thread that names itself needs no descriptor for it, and has the name before it is counted. */
static void *name_and_run(void *argument)
{
    struct start *start = argument;
    void *(*run)(void *) = start->run;
    argument = start->argument;
    sys2(SYS_prctl, PR_SET_NAME, (long)start->name);
    STORE(start->taken, 1, RELEASE);
    sys_wake(&start->taken);
    return run(argument);
}

int helper_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    struct start start = {name, run, argument, 0};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, name_and_run, &start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (!error && !LOAD(start.taken, ACQUIRE))
        sys_wait(&start.taken, 0);
    return -error;
}

#define TASKS "/proc/self/task/"

/* io_uring's workers do not keep a process alive either. */
static bool count_helper(const char *name, void *count)
{
    *(long *)count += !strncmp(name, "reltap/", 7) || !strncmp(name, "iou-", 4);
    return false;
}

/* Returns how many threads are helpers, or -1 on finding more than one that is not. */
static long count_helpers(long folder)
{
    _Alignas(struct dirent64) char entries[512] = "";
    long helpers = 0, threads = 0, got;
    while ((got = sys3(SYS_getdents64, folder, (long)entries, sizeof entries)) > 0) {
        const struct dirent64 *entry;
        for (long at = 0; at < got; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            if (entry->d_name[0] == '.')
                continue;
            char path[64] = TASKS; /* a name there is a thread id */
            char *end = mempcpy(path + strlen(TASKS), entry->d_name, strnlen(entry->d_name, 20));
            memcpy(end, "/comm", sizeof "/comm");
            proc_each_line(path, count_helper, &helpers);
            if (++threads > helpers + 1)
                return -1;
        }
    }
    return helpers;
}

/* The main thread is listed and counted even after it has exited, but then has no memory. A listing
 * can skip threads while others come and go, so the count has the last word. */
int program_has_ended(void)
{
    if (proc_stat_field(STAT_MAPPED_BYTES) != 0)
        return false;
    long folder = sys3(SYS_openat, AT_FDCWD, (long)TASKS, O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return false;
    long helpers = count_helpers(folder);
    sys2(SYS_close, folder, 0);
    return helpers + 1 == proc_stat_field(STAT_THREADS);
}

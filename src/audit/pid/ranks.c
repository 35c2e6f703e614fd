#include "audit/pid/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/output/files.h"
#include "audit/output/report.h"
#include "audit/pid/pids.h"
#include "base/rank.h"

/* The name that a launcher was started by, or NULL for any other process. The caller frees it. */
static char *launcher_name(pid_t pid)
{
    char *path = format_string("/proc/%d/comm", pid), *name = read_whole_file(path, NULL);
    free(path);
    if (name)
        name[strcspn(name, "\n")] = '\0';
    if (name && is_launcher(name))
        return name;
    free(name);
    return NULL;
}

/* A launcher that a rank starts inherits that rank's variables. */
static bool is_rank(pid_t pid, struct rank_info *info)
{
    if (pid == getpid() || !rank_of_process(pid, info) || info->rank < 0)
        return false;
    char *launcher = launcher_name(pid);
    bool launches = launcher;
    free(launcher);
    return !launches;
}

/* Whether `typed` is the job's name, alone or with the step's. */
static bool names(const char *typed, const char *job, const char *step)
{
    size_t length = strlen(job);
    if (!length || strncmp(typed, job, length) != 0)
        return false;
    return !typed[length] || (typed[length] == '.' && !strcmp(typed + length + 1, step));
}

static bool is_of_job(pid_t pid, const char *typed)
{
    struct rank_info info;
    if (!is_rank(pid, &info))
        return false;
    struct process process = {0};
    snprintf(process.folder, sizeof process.folder, "/proc/%d", pid);
    char *array = process_variable(&process, "SLURM_ARRAY_JOB_ID"),
         *task = process_variable(&process, "SLURM_ARRAY_TASK_ID"),
         *both = array && task ? format_string("%s_%s", array, task) : NULL;
    bool named = names(typed, info.job, info.step) ||
                 (both && (names(typed, both, info.step) || !strcmp(typed, array)));
    free(both);
    free(task);
    free(array);
    return named;
}

void ranks_of_job(const char *job, pid_list *found)
{
    bool any = false;
    pid_list all = process_list();
    EACH (pid, all) {
        if (is_of_job(*pid, job)) {
            any = true;
            pids_add(found, *pid);
        }
    }
    free(all.items);
    char *subject = format_string("job %s", job);
    if (!any)
        report_error(subject, "no rank of it is running on this node%s",
                     geteuid() ? ", among the processes that you may read" : "");
    free(subject);
}

static void check_launcher(pid_t pid, const char *name, const pid_list *below)
{
    struct rank_info info;
    EACH (other, *below)
        if (is_rank(*other, &info))
            return;
    char *subject = format_string("pid %d", pid);
    report_error(subject,
                 "no rank was found under %s; on a node that has ranks, try 'patch-audit pid "
                 "--job %s'",
                 name, rank_of_process(pid, &info) && *info.job ? info.job : "ID");
    free(subject);
}

/* Only the outermost counts: mpirun may have ranks here, and use srun to reach the other nodes. */
void check_launchers(const pid_list *tree)
{
    pid_list inner = {0};
    EACH (pid, *tree) {
        char *name = pids_have(&inner, *pid) ? NULL : launcher_name(*pid);
        if (!name)
            continue;
        pid_list below = {0};
        process_descendants(*pid, &below);
        check_launcher(*pid, name, &below);
        EACH (other, below)
            pids_add(&inner, *other);
        free(below.items);
        free(name);
    }
    free(inner.items);
}

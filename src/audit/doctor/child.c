#include "audit/doctor/child.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/doctor/trial.h"
#include "audit/output/cli.h"
#include "audit/output/memory.h"
#include "audit/output/text.h"

/* The record comes back on a descriptor of its own, for a preloaded library may print. */
enum { RECORD_FD = 100, TRIAL_SECONDS = 120 };

static json_t *failure(json_t *cause)
{
    return json_pack("{so}", "failure", cause);
}

static void become_child(int record, const char *trial, const char *sources, const char *preloads)
{
    const char *inherited = getenv("LD_PRELOAD");
    if (sources)
        setenv("RELTAP_SOURCES", sources, 1);
    if (preloads)
        setenv("LD_PRELOAD", format_string("%s:%s", inherited ? inherited : "", preloads), 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(record, RECORD_FD);
    alarm(TRIAL_SECONDS);
    execl("/proc/self/exe", "patch-audit", "doctor", CHILD_MARK, trial, preloads ? preloads : "",
          (char *)NULL);
    _exit(127);
}

static json_t *explain_silence(int status)
{
    if (!WIFSIGNALED(status))
        return failure(text_jsonf("the trial ended early, with status %d", WEXITSTATUS(status)));
    if (WTERMSIG(status) == SIGALRM)
        return failure(text_jsonf("the trial hung for %d seconds", TRIAL_SECONDS));
    return failure(text_jsonf("the trial crashed: %s", strsignal(WTERMSIG(status))));
}

json_t *child_run(const char *trial, const char *sources, const char *preloads)
{
    /* Whoever started us may have left it ignored, and then no status can be had. */
    signal(SIGCHLD, SIG_DFL);
    int fd = memfd_create("record", 0), status = 0;
    pid_t child = fd < 0 ? -1 : fork();
    if (child == 0)
        become_child(fd, trial, sources, preloads);
    json_t *record = NULL;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        record = failure(text_jsonf("cannot start the trial: %s", strerror(errno)));
    else if (lseek(fd, 0, SEEK_SET) == 0)
        record = json_loadfd(fd, 0, NULL);
    if (fd >= 0)
        close(fd);
    return record ? record : explain_silence(status);
}

/* The loader only warns of a preload that it cannot load. */
static json_t *check_preloads(const char *preloads)
{
    json_t *record = NULL;
    char *copy = copy_string(preloads), *rest = copy;
    for (const char *name; !record && (name = strsep(&rest, ": "));)
        if (*name && !dlopen(name, RTLD_LAZY | RTLD_NOLOAD))
            record = failure(text_jsonf("%s cannot be preloaded", name));
    free(copy);
    return record;
}

int child_main(const char *trial, const char *preloads)
{
    json_t *record = check_preloads(preloads);
    if (!record)
        record = strcmp(trial, "libfabric") ? trial_of_sources() : trial_of_libfabric();
    /* What the libraries would do on the way out is no part of the trial. */
    _exit(json_dumpfd(record, RECORD_FD, 0) == 0 ? EXIT_CLEAN : EXIT_TROUBLE);
}

#include "host/services/run.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/rank.h"
#include "base/sys.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_wrapper(const char *program)
{
    static const char NAMES[] =
        " sh ash bash dash ksh mksh zsh csh tcsh fish busybox env time timeout nice ionice nohup"
        " setsid stdbuf taskset numactl hwloc-bind chrt flock xargs tee setpriv runuser unshare"
        " chroot strace make gmake ninja ctest ccache cc c++ gcc g++ gfortran ";
    char word[32];
    const char *version = strrchr(program, '-'); /* as in gcc-12 */
    size_t length = version && isdigit((unsigned char)version[1]) ? (size_t)(version - program)
                                                                  : strlen(program);
    snprintf(word, sizeof word, " %.*s ", (int)length, program);
    return is_launcher(program) || strstr(NAMES, word);
}

/* Whether a process's "cmdline" or "environ" has a word that is `name`, or a path to it. */
static bool has_word(pid_t process, const char *file, const char *name)
{
    char path[64], bytes[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/%s", process, file);
    long words = sys_open(path, O_RDONLY), got;
    const char *rest = name; /* what the word has yet to match, or NULL if it has failed to */
    bool found = false;
    while (!found && words >= 0 && (got = sys3(SYS_read, words, (long)bytes, sizeof bytes)) > 0) {
        for (const char *at = bytes; at < bytes + got; at++) {
            bool ends_word = strchr(" \t\n;:=&|()'\"", *at);
            found |= ends_word && rest && !*rest;
            rest = ends_word || *at == '/' ? name : rest && *rest == *at ? rest + 1 : NULL;
        }
    }
    if (words >= 0)
        sys2(SYS_close, words, 0);
    return found;
}

static bool is_preloaded(pid_t process)
{
    return has_word(process, "environ", "libreltap-preload.so");
}

/* Without patch-audit run, a run starts at the oldest ancestor that had the plugins preloaded. A
 * plugin that was loaded some other way is a run of its own. */
static pid_t name_run(struct text *name, bool preloaded)
{
    enum { LONGEST = 64 };
    const char *given = secure_getenv("RELTAP_RUN");
    if (given) {
        text_escaped(name, given, true, LONGEST);
        return (pid_t)strtol(given, NULL, 10);
    }
    pid_t first = getpid();
    for (pid_t parent = getppid(); preloaded && is_preloaded(parent);
         parent = (pid_t)proc_stat_field_of(parent, STAT_PARENT))
        first = parent;
    text_number(name, (uint64_t)first, 10, 1);
    text_add(name, "-");
    text_number(name,
                preloaded ? (uint64_t)proc_stat_field_of(first, STAT_START_TIME)
                          : clock_nanoseconds(CLOCK_REALTIME),
                10, 1);
    return first;
}

static bool runs_this_program(pid_t process)
{
    char path[64];
    struct stat own, other;
    snprintf(path, sizeof path, "/proc/%d/exe", process);
    return stat(path, &other) == 0 && stat("/proc/thread-self/exe", &own) == 0 &&
           own.st_ino == other.st_ino && own.st_dev == other.st_dev;
}

/* A program that starts itself again as a worker has done much the same as to fork. */
static pid_t find_origin(pid_t first)
{
    pid_t origin = getpid();
    for (pid_t process = origin; process != first && process > 1;) {
        process = (pid_t)proc_stat_field_of(process, STAT_PARENT);
        if (runs_this_program(process))
            origin = process;
        if (process == first)
            return origin;
    }
    return getpid();
}

void run_find(struct run *run)
{
    int saved_errno = errno;
    const char *program = program_invocation_short_name;
    struct text name = text_in(run->name, sizeof run->name);
    run->is_preloaded = is_preloaded(getpid());
    pid_t first = name_run(&name, run->is_preloaded);
    run->is_wrapper = is_wrapper(program);
    run->process = run->is_wrapper ? getpid() : find_origin(first);
    run->session = getsid(run->process);
    run->is_named = first == getpid() || has_word(first, "cmdline", program);
    snprintf(run->program, sizeof run->program, "%s", program);
    for (char *letter = run->program; *letter; letter++)
        if (*letter <= ' ' || *letter > 'z' || strchr("\"\\/", *letter))
            *letter = '_';
    errno = saved_errno;
}

uint64_t run_standing(const struct run *run)
{
    bool is_worker = getpid() != run->process && sys2(SYS_getsid, 0, 0) == run->session;
    return run->is_wrapper ? 0 : 1 + 2 * run->is_named + !is_worker;
}

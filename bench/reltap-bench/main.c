/* reltap-bench: the command line, and a process for each group. */
#include "driver.h"

#include <dlfcn.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_MISSED = 1, EXIT_USAGE = 2, EXIT_BROKEN = 3 };
enum { QUICK_ROUNDS = 2 };

static const char *const groups[] = {BENCH_GROUPS, NULL};

static void print_usage(FILE *to)
{
    fputs("usage: reltap-bench [--check] [--quick] [--format table|json] [GROUP...]\n"
          "Measures reltap beside its peers; with no GROUP, in all of them.\n"
          "  --check  exit with 1 if a target is missed\n"
          "  --quick  take too few samples to trust, only to see that everything runs\n"
          "groups:",
          to);
    for (const char *const *group = groups; *group; group++)
        fprintf(to, " %s", *group);
    fputc('\n', to);
}

static int refuse(const char *kind, const char *name)
{
    fprintf(stderr, "reltap-bench: unknown %s '%s'\n", kind, name);
    print_usage(stderr);
    return EXIT_USAGE;
}

static bool is_group(const char *name)
{
    const char *const *group = groups;
    while (*group && strcmp(*group, name) != 0)
        group++;
    return *group;
}

static void enter_group(const char *name)
{
    dup2(STDERR_FILENO, STDOUT_FILENO); /* a peer's chatter must stay out of the results */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/bench/groups/%s.so", BUILD_DIR, name);
    void *module = dlopen(path, RTLD_NOW);
    void (*run)(void) = module ? dlsym(module, "bench_group") : NULL;
    if (!run)
        bench_fail("%s", dlerror());
    results_begin_group(name);
    run();
}

static bool run_group(const char *name)
{
    pid_t child = fork();
    if (child == 0) {
        enter_group(name);
        fflush(NULL);
        _exit(0);
    }
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        return true;
    fprintf(stderr, "reltap-bench: group %s failed%s%s\n", name, WIFSIGNALED(status) ? ": " : "",
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
    return false;
}

static int run_groups(const char *const *names, bool json, bool check)
{
    for (const char *const *name = names; *name; name++)
        if (!is_group(*name))
            return refuse("group", *name);
    results_open();
    scratch_create();
    bool broken = false;
    for (const char *const *name = names; *name; name++)
        broken |= !run_group(*name);
    scratch_remove();
    if (json)
        results_print_json();
    else
        results_print_table();
    if (broken)
        return EXIT_BROKEN;
    return check && results_missed() ? EXIT_MISSED : 0;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"check", no_argument, NULL, 'c'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool check = false, json = false;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            check = true;
            break;
        case 'q':
            round_limit = QUICK_ROUNDS;
            break;
        case 'f':
            json = strcasecmp(optarg, "json") == 0;
            if (!json && strcasecmp(optarg, "table") != 0)
                return refuse("format", optarg);
            break;
        case 'h':
            print_usage(stdout);
            return 0;
        default:
            print_usage(stderr);
            return EXIT_USAGE;
        }
    }
    return run_groups(optind < argc ? (const char *const *)argv + optind : groups, json, check);
}

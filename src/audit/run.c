/* patch-audit run: sets the preload library's variables and becomes the command, so that its
 * signals and exit status need no passing on. */
#include <dlfcn.h>
#include <errno.h>
#include <reltap/reltap.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "audit/commands.h"
#include "audit/output/cli.h"
#include "audit/output/memory.h"
#include "audit/output/report.h"
#include "audit/preloadable.h"

#define PRELOAD_NAME "libreltap-preload.so"

static void extend_variable(const char *name, char separator, const char *item)
{
    const char *old = getenv(name);
    char *value = old && *old ? format_string("%s%c%s", old, separator, item) : copy_string(item);
    setenv(name, value, 1);
    free(value);
}

/* The file goes in by its full path, for the command may change folder. */
static void add_checked(const reltap_plugin_info *info, void *data)
{
    const char *spec = data, *options = spec + strcspn(spec, ":");
    bool plain = !strpbrk(info->path, ":;,\"(");
    char *full = plain ? format_string("%s%s", info->path, options) : copy_string(spec);
    extend_variable("RELTAP_PLUGINS", ';', full);
    free(full);
}

static void take_plugin(int letter, const char *spec, void *data)
{
    bool *any = data;
    if (!*any)
        unsetenv("RELTAP_PLUGINS");
    *any = true;
    if (reltap_inspect_plugin(spec, add_checked, (void *)spec) < 0) {
        report_error("run", "%s", reltap_error());
        exit(EXIT_TROUBLE);
    }
}

/* The preload library lies beside the libreltap that this program was given. */
static char *library_folder(void)
{
    Dl_info info;
    char *path = dladdr(reltap_version(), &info) ? realpath(info.dli_fname, NULL) : NULL;
    if (!path)
        return copy_string(".");
    *strrchr(path, '/') = '\0';
    return path;
}

static bool add_preload(void)
{
    char *folder = library_folder(), *path = format_string("%s/" PRELOAD_NAME, folder);
    const char *problem = access(path, R_OK) == 0 ? NULL : strerror(errno);
    const char *present = getenv("LD_PRELOAD");
    if (strchr(folder, ':'))
        problem = "LD_PRELOAD cannot name a path that has a colon";
    if (problem) {
        report_error(path, "%s", problem);
    } else if (!present || !strstr(present, PRELOAD_NAME)) {
        /* LD_PRELOAD is split at spaces as well, but LD_LIBRARY_PATH is not. */
        bool spaced = strchr(folder, ' ');
        if (spaced)
            extend_variable("LD_LIBRARY_PATH", ':', folder);
        extend_variable("LD_PRELOAD", ':', spaced ? PRELOAD_NAME : path);
    }
    free(path);
    free(folder);
    return !problem;
}

/* Lets the processes of one run share their output files, wherever each of them starts. */
static void mark_run(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *run = format_string("%d-%lld%09ld", getpid(), (long long)now.tv_sec, now.tv_nsec);
    setenv("RELTAP_RUN", run, 1);
    free(run);
    char *folder = getcwd(NULL, 0);
    if (folder)
        setenv("RELTAP_OUTPUT_DIR", folder, 0);
    free(folder);
}

static void start_command(const char *path, char **arguments)
{
    char *obstacle = preload_obstacle(path);
    if (obstacle) {
        report_error(path, "%s", obstacle);
    } else if (add_preload()) {
        mark_run();
        execvp(path, arguments);
        report_error(path, "%s", strerror(errno));
    }
    free(obstacle);
}

int run_main(int argc, char **argv)
{
    static const struct option options[] = {{"plugin", required_argument, NULL, 'p'}, {0}};
    static const struct cli_syntax syntax = {
        .help = "Usage: patch-audit run [--plugin NAME[:key=value,...]]... -- COMMAND...\n"
                "Run a dynamic program and its children with reltap plugins loaded.\n"
                "The exit status is the command's, or 2 if it could not be started.\n\n"
                "  --plugin SPEC     load this plugin; may be repeated. The default is\n"
                "                    $RELTAP_PLUGINS, or else stats in the --format given\n",
        .examples = "  patch-audit run -- python3 job.py\n"
                    "  patch-audit run --plugin stats:file=stats-%p.json -- make\n"
                    "  patch-audit run --plugin libfabric --plugin align:bytes=64 -- ./solver\n"
                    "  patch-audit run --plugin 'trace:call=int unlink(str)' -- git gc\n",
        .options = options,
        .take = take_plugin,
        .stop_at_operand = true,
    };
    bool any_plugin = false;
    int first = cli_parse(argc, argv, &syntax, &any_plugin);
    if (first == argc)
        cli_usage_error("run needs a command");
    if (cli_wants_json())
        setenv("RELTAP_PLUGINS", "stats:format=json", 0);
    char *path = find_command(argv[first]);
    if (path)
        start_command(path, argv + first);
    else
        report_error(argv[first], "command not found");
    free(path);
    return EXIT_TROUBLE;
}

/* patch-audit run: sets the preload library's variables and becomes the command, so that its
 * signals and exit status need no passing on. */
#include <dlfcn.h>
#include <errno.h>
#include <reltap/reltap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "audit/commands.h"
#include "audit/installed.h"
#include "audit/launcher.h"
#include "audit/output/cli.h"
#include "audit/output/memory.h"
#include "audit/output/report.h"
#include "audit/preloadable.h"
#include "base/parse.h"
#include "base/record.h"

#define PRELOAD_NAME "libreltap-preload.so"

static void extend_variable(const char *name, char separator, const char *item)
{
    const char *old = getenv(name);
    char *value = old && *old ? format_string("%s%c%s", old, separator, item) : copy_string(item);
    setenv(name, value, 1);
    free(value);
}

struct request {
    ARRAY(const char *) plugins; /* as they were typed */
    bool mpi, keep_hooks, report;
    const char *folder; /* for records, or NULL */
};

static void take_option(int letter, const char *value, void *data)
{
    struct request *request = data;
    if (letter == 'p')
        *APPEND(request->plugins) = value;
    request->mpi |= letter == 'm';
    request->keep_hooks |= letter == 'k';
    request->report |= letter == 'r' && !value;
    if (letter == 'r' && value)
        request->folder = value;
}

static const reltap_option *find_option(const reltap_plugin_info *info, const char *name)
{
    const reltap_option *const *option = info->options;
    while (*option && strcmp((*option)->name, name) != 0)
        option++;
    return *option;
}

/* The value that makes a plugin write JSON, or NULL. */
static const char *json_format(const reltap_plugin_info *info)
{
    const reltap_option *format = find_option(info, "format");
    if (!format || !format->choices)
        return NULL;
    if (parse_choice("json", format->choices) >= 0)
        return "format=json,";
    return parse_choice("jsonl", format->choices) >= 0 ? "format=jsonl," : NULL;
}

struct addition {
    const char *spec;
    const struct request *request;
};

/* The text that gives a plugin an option of ours, if it has one of that name. */
static const char *implied(const reltap_plugin_info *info, bool asked, const char *name,
                           const char *text)
{
    return asked && find_option(info, name) ? text : "";
}

/* The file goes in by its full path, for the command may change folder. What our own options imply
 * comes before the options that were typed for the plugin, so that those win. */
static void add_inspected(const reltap_plugin_info *info, void *data)
{
    const struct addition *addition = data;
    const char *spec = addition->spec, *format = cli_wants_json() ? json_format(info) : NULL;
    int name_length = (int)strcspn(spec, ":");
    bool plain = !strpbrk(info->path, ":;,\"(");
    char *full = format_string(
        "%.*s:%s%s%s%s", plain ? (int)strlen(info->path) : name_length, plain ? info->path : spec,
        format ? format : "", implied(info, addition->request->report, "report", "report,"),
        implied(info, addition->request->keep_hooks, "keep_hooks", "keep_hooks,"),
        spec + name_length + !!spec[name_length]);
    char *last = full + strlen(full) - 1;
    if (!spec[name_length])
        *last = '\0'; /* a ':' or a ',' of ours */
    extend_variable("RELTAP_PLUGINS", ';', full);
    free(full);
}

static int add_plugin(const char *spec, const struct request *request)
{
    return reltap_inspect_plugin(spec, add_inspected, &(struct addition){spec, request});
}

static bool serves_mpi(const char *spec)
{
    return parse_names_plugin(spec, "mpi") || parse_names_plugin(spec, "openmpi") ||
           parse_names_plugin(spec, "libfabric") || parse_names_plugin(spec, "ucx");
}

/* Returns false with the cause in reltap_error. A site may have listed plugins for every job, and
 * what the user asks of those for MPI is added to their options. */
static bool choose_plugins(const struct request *request)
{
    const char *setting = getenv("RELTAP_PLUGINS");
    char *listed = copy_string(setting && !request->plugins.count ? setting : ""), *rest = listed;
    bool lacks_mpi = request->mpi;
    if (request->mpi || request->plugins.count)
        unsetenv("RELTAP_PLUGINS");
    for (const char *spec; request->mpi && (spec = parse_plugin_spec(&rest));) {
        lacks_mpi &= !parse_names_plugin(spec, "mpi");
        if (!serves_mpi(spec) || add_plugin(spec, request) < 0)
            extend_variable("RELTAP_PLUGINS", ';', spec);
    }
    free(listed);
    EACH (spec, request->plugins) {
        lacks_mpi &= !parse_names_plugin(*spec, "mpi");
        if (add_plugin(*spec, request) < 0)
            return false;
    }
    if (lacks_mpi && add_plugin("mpi", request) < 0)
        return false;
    if (cli_wants_json())
        setenv("RELTAP_PLUGINS", "stats:format=json", 0);
    return true;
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

static void name_record_folder(const char *typed)
{
    char *folder = strcmp(typed, "-") != 0 ? cli_path(typed) : copy_string(typed);
    setenv(RECORD_FOLDER, folder, 1);
    free(folder);
}

/* A job is no worse off without the plugins for MPI, so it starts even where they cannot. */
static void start_command(const char *path, char **arguments, bool anyway)
{
    char *obstacle = preload_obstacle(path);
    if (obstacle && anyway)
        report_warning(path, "runs without reltap: %s", obstacle);
    else if (obstacle)
        report_error(path, "%s", obstacle);
    if (obstacle ? anyway : add_preload()) {
        mark_run();
        execvp(path, arguments);
        report_error(path, "%s", strerror(errno));
    }
    free(obstacle);
}

static bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

int run_main(int argc, char **argv)
{
    static const struct option options[] = {{"plugin", required_argument, NULL, 'p'},
                                            {"mpi", no_argument, NULL, 'm'},
                                            {"keep-hooks", no_argument, NULL, 'k'},
                                            {"report", optional_argument, NULL, 'r'},
                                            {0}};
    static const struct cli_syntax syntax = {
        .help = "Usage: patch-audit run [--mpi] [--plugin NAME[:key=value,...]]... -- COMMAND...\n"
                "Run a dynamic program and its children with reltap plugins loaded.\n"
                "The exit status is the command's, or 2 if it could not be started.\n\n"
                "  --plugin SPEC     load this plugin; may be repeated. The default is\n"
                "                    $RELTAP_PLUGINS, or else stats\n"
                "  --mpi             keep the registration caches of an MPI job correct: feed\n"
                "                    them, or tell them what their own hooks miss. Put the\n"
                "                    launcher first\n"
                "  --keep-hooks      with --mpi, replace no library's hooks, and only tell\n"
                "  --report          say at exit who fed or told each cache, and of how much\n"
                "  --report=DIR      with --mpi, print nothing, and leave a record in DIR for\n"
                "                    'patch-audit report'\n",
        .examples = "  patch-audit run -- python3 job.py\n"
                    "  mpirun -n 64 patch-audit run --mpi --report -- ./solver\n"
                    "  patch-audit run --plugin stats:file=stats-%p.json -- make\n"
                    "  patch-audit run --plugin libfabric --plugin align:bytes=64 -- ./solver\n"
                    "  patch-audit run --plugin 'trace:call=int unlink(str)' -- git gc\n",
        .options = options,
        .take = take_option,
        .stop_at_operand = true,
    };
    struct request request = {0};
    int first = cli_parse(argc, argv, &syntax, &request);
    if (first == argc)
        cli_usage_error("run needs a command");
    if (request.report && !request.mpi && !request.plugins.count)
        cli_usage_error("--report needs --mpi or a --plugin");
    if (request.folder && !request.mpi)
        cli_usage_error("--report=DIR needs --mpi");
    if (request.folder && !*request.folder)
        cli_usage_error("--report= needs the name of a folder");
    if (request.keep_hooks && !request.mpi)
        cli_usage_error("--keep-hooks needs --mpi");
    char *path = find_command(argv[first]);
    if (!choose_plugins(&request)) {
        report_error("run", "%s", reltap_error());
    } else if (!path || is_folder(path)) {
        bool follows = request.report && strcmp(argv[first - 1], "--") != 0;
        report_error(argv[first], "%s%s", path ? "it is a folder" : "command not found",
                     follows ? "; a folder for records is given as --report=DIR" : "");
    } else {
        if (request.folder)
            name_record_folder(request.folder);
        warn_if_launcher(argv, argv + first);
        start_command(path, argv + first, request.mpi);
    }
    free(path);
    free(request.plugins.items);
    return EXIT_TROUBLE;
}

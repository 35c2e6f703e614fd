#include "audit/harness.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LINE_SIZE = 4096 };

#define FORMAT_LINE(line, format)                                      \
    do {                                                               \
        va_list arguments;                                             \
        va_start(arguments, format);                                   \
        int length = vsnprintf(line, sizeof(line), format, arguments); \
        va_end(arguments);                                             \
        assert_in_range(length, 0, sizeof(line) - 1);                  \
    } while (0)

const char *must(const char *format, ...)
{
    char line[LINE_SIZE];
    FORMAT_LINE(line, format);
    struct outcome outcome = run_shell("set -e; %s", line);
    if (outcome.status)
        fail_msg("'%s' gave %d:\n%s%s", line, outcome.status, outcome.out, outcome.err);
    return outcome.out;
}

int enter_scratch(void **state)
{
    static const char *const settings[] = {"RELTAP_SOURCES", "LD_LIBRARY_PATH", "NO_COLOR",
                                           "FI_MR_CACHE_MONITOR", "COLUMNS"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        unsetenv(settings[i]);
    signal(SIGPIPE, SIG_IGN);
    return chdir(scratch_dir()) || symlink(SOURCE_DIR "/tests/audit/fixtures", "src");
}

int build_subject(void **state)
{
    int result = enter_scratch(state);
    must("cc -D_GNU_SOURCE -o subject src/subject.c -ldl -pthread -Wl,-z,lazy;"
         "cc -D_GNU_SOURCE -shared -fPIC -o vandal.so src/vandal.c -ldl -Wl,-z,now,-z,relro");
    return result;
}

json_t *audit(int status, const char *format, ...)
{
    static json_t *report;
    char line[LINE_SIZE];
    FORMAT_LINE(line, format);
    struct outcome outcome = run_shell("%s --format json", line);
    if (outcome.status != status)
        fail_msg("'%s' gave %d, not %d:\n%.6000s%s", line, outcome.status, status, outcome.out,
                 outcome.err);
    json_decref(report);
    report = json_loads(outcome.out, 0, NULL);
    assert_int_equal(json_integer_value(at(report, "schema_version")), 1);
    return report;
}

json_t *at(const json_t *value, const char *path)
{
    char copy[LINE_SIZE], *rest = copy;
    snprintf(copy, sizeof copy, "%s", path);
    for (const char *step; (step = strsep(&rest, "."));)
        value = json_is_array(value) ? json_array_get(value, strtoul(step, NULL, 10))
                                     : json_object_get(value, step);
    return (json_t *)value;
}

static bool matches(const json_t *item, const char *pattern)
{
    char copy[LINE_SIZE], *rest = copy;
    snprintf(copy, sizeof copy, "%s", pattern);
    bool all = true;
    for (char *glob; all && (glob = strsep(&rest, ";"));) {
        const json_t *value = at(item, strsep(&glob, "="));
        char *dumped = json_dumps(value ? value : json_null(), JSON_COMPACT | JSON_ENCODE_ANY);
        const char *text = json_is_string(value) ? json_string_value(value) : dumped;
        all = !strcmp(glob, text) || !fnmatch(glob, text, FNM_NOESCAPE);
        free(dumped);
    }
    return all;
}

size_t count_matches(const json_t *array, const char *pattern)
{
    size_t count = 0;
    assert_true(json_is_array(array));
    for (size_t i = 0; i < json_array_size(array); i++)
        count += matches(json_array_get(array, i), pattern);
    return count;
}

void check_matches(const json_t *array, const char *pattern, size_t least, size_t most,
                   const char *file, int line)
{
    size_t count = count_matches(array, pattern);
    if (count >= least && count <= most)
        return;
    char *dumped = json_dumps(array, JSON_COMPACT);
    fprintf(stderr, "%zu items match \"%s\" in:\n%.6000s\n", count, pattern, dumped);
    free(dumped);
    _fail(file, line);
}

static pid_t subject;
static FILE *to_subject, *from_subject;

static void await_ready(void)
{
    char line[LINE_SIZE];
    while (fgets(line, sizeof line, from_subject)) {
        if (!strcmp(line, "ready\n"))
            return;
        fputs(line, stderr);
    }
    fail_msg("the subject ended before it was ready");
}

pid_t start(const char *format, ...)
{
    char line[LINE_SIZE];
    FORMAT_LINE(line, format);
    int input[2], output[2];
    stop(NULL);
    assert_int_equal(pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC), 0);
    subject = fork();
    assert_true(subject >= 0);
    if (subject == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
        execl("/bin/sh", "sh", "-c", line, (char *)NULL);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    to_subject = fdopen(input[1], "w");
    from_subject = fdopen(output[0], "r");
    await_ready();
    return subject;
}

void tell(const char *line)
{
    fprintf(to_subject, "%s\n", line);
    fflush(to_subject);
    await_ready();
}

int stop(void **state)
{
    if (subject <= 0)
        return 0;
    fclose(to_subject);
    waitpid(subject, NULL, 0);
    fclose(from_subject);
    subject = 0;
    return 0;
}

void assert_fits_80_columns(const char *text)
{
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        /* A path is never cut. */
        if (length > 80 && memchr(text + strspn(text, " "), ' ', length - strspn(text, " ")))
            fail_msg("this line is too long: %.*s", (int)length, text);
    }
}

void need_file(const char *path)
{
    if (access(path, R_OK) != 0)
        skip_because("%s was not built", path);
}

void need_program(const char *name)
{
    if (!have_program(name))
        skip_because("%s is not installed", name);
}

void need_library(const char *name)
{
    must("test -e empty || { echo 'int main(void) { return 0; }' >empty.c; cc empty.c -o empty; }");
    if (*run_shell("LD_PRELOAD=%s ./empty", name).err)
        skip_because("%s is not installed", name);
}

const char *without_privileges(void)
{
    static const char prefix[] = "setpriv --bounding-set=-all --inh-caps=-all ";
    if (geteuid() != 0)
        return "";
    if (run_shell("%strue", prefix).status != 0)
        skip_because("setpriv cannot drop privileges here");
    return prefix;
}

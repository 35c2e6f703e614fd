#include "support.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

void say_skipped(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("skipped: ", stdout);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

static int wait_for(pid_t child)
{
    int status = 0;
    assert_true(child > 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static const char *take_text(FILE *file, char **text)
{
    assert_int_equal(fseek(file, 0, SEEK_END), 0);
    size_t length = (size_t)ftell(file);
    rewind(file);
    free(*text);
    *text = calloc(length + 1, 1);
    assert_non_null(*text);
    assert_int_equal(fread(*text, 1, length, file), length);
    fclose(file);
    return *text;
}

struct outcome run_shell(const char *format, ...)
{
    static char *out_text, *err_text;
    char *command = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&command, format, arguments);
    va_end(arguments);
    FILE *out = tmpfile(), *err = tmpfile();
    assert_true(length >= 0 && out && err);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(out), STDOUT_FILENO);
        dup2(fileno(err), STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    free(command);
    int status = wait_for(child);
    return (struct outcome){status, take_text(out, &out_text), take_text(err, &err_text)};
}

size_t count_entries(const char *folder)
{
    size_t count = 0;
    DIR *entries = opendir(folder);
    assert_non_null(entries);
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}

bool have_program(const char *name)
{
    return run_shell("command -v '%s'", name).status == 0;
}

static char scratch[PATH_MAX];
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

static void remove_scratch(void)
{
    if (getpid() == scratch_owner)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_dir(void)
{
    if (!scratch_owner) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/reltap-test.XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(scratch));
        scratch_owner = getpid();
        atexit(remove_scratch);
    }
    return scratch;
}

void in_child(void (*body)(void *), void *argument, unsigned seconds)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        /* Either way of failing would otherwise jump back into the child's copy of the runner. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        static const int caught[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
        for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
            signal(caught[i], SIG_DFL);
        alarm(seconds);
        body(argument);
        fflush(NULL);
        _exit(0);
    }
    int status = wait_for(child);
    if (status == EXIT_SKIPPED)
        skip();
    if (status == 128 + SIGALRM)
        fail_msg("the child hung for %u seconds", seconds);
    assert_int_equal(status, 0);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    fprintf(stderr, "\"%s\" is not in:\n%s\n", part, text);
    _fail(file, line);
}

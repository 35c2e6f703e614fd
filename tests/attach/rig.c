#include "attach/rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t subject;
static FILE *from_subject;

int enter_scratch(void **state)
{
    unsetenv("RELTAP_SOURCES");
    return chdir(scratch_dir());
}

void start_command(const char *command)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    subject = fork();
    assert_true(subject >= 0);
    if (subject == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    close(ends[1]);
    from_subject = fdopen(ends[0], "r");
    char line[256] = "";
    assert_non_null(fgets(line, sizeof line, from_subject));
    assert_string_equal(line, "ready\n");
}

void start_subject(const char *mode)
{
    char command[4096];
    snprintf(command, sizeof command, "exec %s %s %s", SUBJECT, mode, FIXTURE("attach_library"));
    start_command(command);
}

static const char *subject_file(const char *name)
{
    static char contents[1 << 18];
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", subject, name);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    contents[fread(contents, 1, sizeof contents - 1, file)] = '\0';
    fclose(file);
    return contents;
}

static bool subject_file_has(const char *name, const char *text)
{
    return strstr(subject_file(name), text);
}

void await_sleep(void)
{
    while (!subject_file_has("status", "TracerPid:\t0") || !subject_file_has("stat", ") S ")) {
        if (subject_file_has("stat", ") Z "))
            fail_msg("the subject has ended: %s", await_subject());
        usleep(1000);
    }
}

void await_own_read(void)
{
    char start[16];
    int length = snprintf(start, sizeof start, "%d 0x", SYS_read);
    for (await_sleep(); strncmp(subject_file("syscall"), start, length) != 0; await_sleep())
        usleep(1000);
}

static long count_sleeps(void)
{
    static const char label[] = "\nvoluntary_ctxt_switches:";
    return strtol(strstr(subject_file("status"), label) + strlen(label), NULL, 10);
}

void await_rounds(void)
{
    for (long end = count_sleeps() + 10; count_sleeps() < end; await_sleep())
        usleep(1000);
}

bool subject_maps(const char *name)
{
    return subject_file_has("maps", name);
}

const char *await_subject(void)
{
    static char output[1 << 16];
    output[fread(output, 1, sizeof output - 1, from_subject)] = '\0';
    int status = -1;
    assert_true(subject > 0 && waitpid(subject, &status, 0) == subject);
    subject = 0;
    fclose(from_subject);
    if (status)
        fail_msg("the subject ended with status %#x: %s", status, output);
    return output;
}

const char *finish_subject(void)
{
    assert_true(subject > 0 && kill(subject, SIGUSR1) == 0);
    return await_subject();
}

int kill_subject(void **state)
{
    if (subject <= 0)
        return 0;
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    fclose(from_subject);
    subject = 0;
    return 0;
}

void check_refusal(struct outcome outcome, const char *cause, const char *remedy)
{
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, cause);
    assert_contains(outcome.err, remedy);
    assert_string_equal(strchr(outcome.err, '\n'), "\n");
    assert_false(subject_maps("libreltap"));
}

struct outcome audit(int status, const char *arguments)
{
    assert_true(subject > 0);
    /* On a loaded machine a running thread can be stopped only a few times in the seconds allowed,
     * so this does as the refusal says. */
    enum { TRIES = 10 };
    struct outcome outcome;
    int tries = 0;
    do
        outcome = run_shell(PATCH_AUDIT " %s %d", arguments, subject);
    while (status == 0 && strstr(outcome.err, "no safe moment came") && ++tries < TRIES);
    if (outcome.status != status)
        fail_msg("'%s' gave %d, not %d: %s%s", arguments, outcome.status, status, outcome.out,
                 outcome.err);
    return outcome;
}

/* Preloaded into patch-audit. Just before the ptrace call whose number is SABOTAGE_AT it sends
 * SABOTAGE_SIGNAL to SABOTAGE_VICTIM: "command" is patch-audit as it was started, "worker" is the
 * process that makes the call, and anything else is the id of the test's subject. The calls that
 * only run a borrowed thread to its next system call are counted at powers of two alone. */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

static pid_t command;

__attribute__((constructor)) static void note_command(void)
{
    command = getpid();
}

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

static void strike(void)
{
    const char *name = getenv("SABOTAGE_VICTIM");
    pid_t victim = (pid_t)setting("SABOTAGE_VICTIM");
    if (name && !victim)
        victim = strcmp(name, "worker") ? command : getpid();
    if (victim > 0 && write(STDOUT_FILENO, "struck\n", 7) == 7)
        kill(victim, (int)setting("SABOTAGE_SIGNAL"));
}

long ptrace(enum __ptrace_request request, ...)
{
    static long calls, steps;
    va_list arguments;
    va_start(arguments, request);
    pid_t thread = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);
    steps = request == PTRACE_SYSCALL ? steps + 1 : request == PTRACE_GETREGSET ? steps : 0;
    bool counts = request != PTRACE_GETREGSET && (steps & (steps - 1)) == 0;
    if (counts && ++calls == setting("SABOTAGE_AT"))
        strike();
    long (*real)(enum __ptrace_request, ...) = dlsym(RTLD_NEXT, "ptrace");
    return real(request, thread, address, data);
}

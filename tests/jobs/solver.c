/* Stands for a rank. Its arguments are things to do, in order:
 *
 *   load    loads a library that is named as an MPI library is
 *   abort   loads it, and has it call MPI_Abort
 *   cd      changes to the root folder
 *   fork    has a forked child exit
 *   N       raises that signal
 *   other   runs it as a shell command */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int act(const char *word)
{
    if (!strcmp(word, "load"))
        return !dlopen(MPI_LIBRARY, RTLD_NOW);
    if (!strcmp(word, "abort"))
        return ((int (*)(void))dlsym(dlopen(MPI_LIBRARY, RTLD_NOW), "give_up"))();
    if (!strcmp(word, "cd"))
        return chdir("/");
    if (!strcmp(word, "fork") && fork() == 0)
        exit(0);
    if (!strcmp(word, "fork"))
        return wait(NULL) < 0;
    int signal = (int)strtol(word, NULL, 10);
    return signal ? raise(signal) : system(word);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (act(argv[i]) != 0)
            return 1;
    return 0;
}

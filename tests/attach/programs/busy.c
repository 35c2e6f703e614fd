/* Computes and allocates until SIGUSR1, and never sleeps. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t finished;

__attribute__((weak)) void tidy(void);

static void finish(int signal)
{
    finished = 1;
}

int main(void)
{
    signal(SIGUSR1, finish);
    if (write(STDOUT_FILENO, "ready\n", 6) != 6)
        return 1;
    while (!finished) {
        void *volatile block = malloc(5000);
        for (volatile int i = 0; i < 1000; i++)
            ;
        free(block);
        if (tidy)
            tidy();
    }
    return 0;
}

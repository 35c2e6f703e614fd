/* A library to load and unload. Given SUBJECT_STALLS, its constructor waits for the program's end.
 */
#include <stdlib.h>

void subject_stall(void);

long triple(long number)
{
    return 3 * number;
}

__attribute__((constructor)) static void start(void)
{
    if (getenv("SUBJECT_STALLS"))
        subject_stall();
}

/* Copies its input to its output, as cat does, with the glibc that the tests were built for. */
#include <stdio.h>

int main(void)
{
    for (int letter; (letter = getchar()) != EOF; fflush(stdout))
        putchar(letter);
    return 0;
}

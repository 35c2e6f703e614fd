/* Usage: test_transport [CONFIGURATION [PATTERN]] */
#include <unistd.h>

#include "suite.h"

int main(int argc, char **argv)
{
    /* The VM carries the two streams apart, and one group's summary would land in the next. */
    dup2(STDOUT_FILENO, STDERR_FILENO);
    if (argc > 1)
        configure(argv[1]);
    if (configured("verbs"))
        reserve_children();
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return test_calls() + test_peers() + test_messages() > 0;
}

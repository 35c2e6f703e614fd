/* Usage: test_transport [CONFIGURATION [PATTERN]] */
#include "suite.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        configure(argv[1]);
    if (configured("verbs"))
        reserve_children();
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return test_calls() + test_peers() + test_messages() > 0;
}

/* Usage: test_transport [CONFIGURATION [PATTERN]] */
#include "suite.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        configure(argv[1]);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return test_calls() + test_messages() + test_peers() > 0;
}

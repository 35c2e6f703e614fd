/* patch-audit attach and detach, in a build without libdw. */
#include "audit/commands.h"
#include "audit/output/cli.h"
#include "audit/output/report.h"

int attach_main(int argc, char **argv)
{
    report_error(argv[0], "this patch-audit was built without libdw; install elfutils' headers "
                          "(libdw-dev, elfutils-devel) and build it again");
    return EXIT_TROUBLE;
}

int detach_main(int argc, char **argv)
{
    return attach_main(argc, argv);
}

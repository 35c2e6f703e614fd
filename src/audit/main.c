/* patch-audit: chooses the command. */
#include <stdio.h>
#include <string.h>

#include "audit/commands.h"
#include "audit/output/cli.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"file", file_main, "say whether a hook will see an ELF file's memory calls"},
    {"pid", pid_main, "show the hooks and patches in running processes"},
    {"doctor", doctor_main, "show which releases reltap sees here, and what is denied"},
    {"plugin", plugin_main, "list the installed plugins, or show one's options"},
    {"run", run_main, "run a program with plugins loaded"},
    {NULL, NULL, NULL},
};

static void print_help(FILE *to)
{
    fputs("Usage: patch-audit COMMAND [OPTION]... [ARGUMENT]...\n"
          "Show who has hooked what, and whether it works.\n\nCommands:\n",
          to);
    for (const struct command *command = commands; command->name; command++)
        fprintf(to, "  %-8s %s\n", command->name, command->summary);
    fputs("\nExamples:\n"
          "  patch-audit file --deps ./solver\n"
          "  patch-audit pid --tree \"$(pgrep -n mpirun)\"\n"
          "  patch-audit doctor --preload libjemalloc.so.2\n"
          "\nExit status: 0 clean, 1 findings, 2 an error.\n"
          "'patch-audit COMMAND --help' lists a command's options; --version gives the release.\n",
          to);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_TROUBLE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
        print_help(stdout);
        return cli_flush(EXIT_CLEAN);
    }
    if (!strcmp(argv[1], "--version")) {
        puts("patch-audit " RELTAP_VERSION);
        return cli_flush(EXIT_CLEAN);
    }
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(argv[1], command->name))
            return cli_flush(command->run(argc - 1, argv + 1));
    cli_usage_error("unknown command '%s'", argv[1]);
}

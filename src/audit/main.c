/* patch-audit: chooses the command. */
#include <stdio.h>
#include <string.h>

#include "audit/commands.h"
#include "audit/output/cli.h"
#include "base/parse.h"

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
    {"report", report_main, "merge the records of a job's ranks into one answer"},
    {"attach", attach_main, "load plugins into running processes"},
    {"detach", detach_main, "unload them, and show their reports"},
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
          "'patch-audit help COMMAND' lists its options, and --version gives the release.\n",
          to);
}

/* NULL if there is none of that name. */
static const struct command *command_named(const char *name)
{
    const struct command *command = commands;
    while (command->name && !parse_equal(name, command->name))
        command++;
    return command->name ? command : NULL;
}

/* argv[0] is the command's name as it was typed. */
static int dispatch(int argc, char **argv)
{
    const struct command *command = command_named(argv[0]);
    if (command) {
        argv[0] = (char *)command->name;
        return cli_flush(command->run(argc, argv));
    }
    char names[256] = "help|version|--help|--version", *end = strchr(names, '\0');
    for (command = commands; command->name; command++)
        end = stpcpy(stpcpy(end, "|"), command->name);
    cli_refuse_name(format_string("unknown command '%s'", argv[0]), argv[0], names);
}

/* Turns "--format json pid 1" into "pid --format json 1". */
static void move_command_first(int argc, char **argv)
{
    for (int i = 1; argv[0][0] == '-' && i < argc; i++) {
        char *word = argv[i];
        if (command_named(word)) {
            memmove(argv + 1, argv, (size_t)i * sizeof *argv);
            argv[0] = word;
        }
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_TROUBLE;
    }
    static const char help[] = "help|--help|-h|-help|-?";
    if (parse_choice(argv[1], help) >= 0) {
        if (argc > 2 && parse_choice(argv[2], help) < 0 &&
            (argv[1][0] != '-' || command_named(argv[2])))
            return dispatch(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
        print_help(stdout);
        return cli_flush(EXIT_CLEAN);
    }
    if (parse_choice(argv[1], "version|--version|-v|-version") >= 0) {
        puts("patch-audit " RELTAP_VERSION);
        return cli_flush(EXIT_CLEAN);
    }
    move_command_first(argc - 1, argv + 1);
    return dispatch(argc - 1, argv + 1);
}

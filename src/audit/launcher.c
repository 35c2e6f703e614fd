#include "audit/launcher.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"
#include "audit/output/report.h"
#include "audit/preloadable.h"
#include "base/rank.h"

/* Whether the first `length` letters of `word` are one of `words`, each of which has a space on
 * both sides. */
static bool is_among(const char *word, size_t length, const char *words)
{
    char *spaced = format_string(" %.*s ", (int)length, word);
    bool found = strstr(words, spaced);
    free(spaced);
    return found;
}

/* How many of the words after a launcher's option are its values. An option that is not known is
 * taken to have one, unless what follows is an option or starts with "./". */
static int count_values(char *const *option)
{
    const char *name = *option + strspn(*option, "-"), *next = option[1];
    size_t length = strlen(name);
    if (is_among(name, length, " mca gmca omca prtemca pmixmca env genv ") && next && option[2])
        return strchr(next, '=') ? 1 : 2;
    bool alone = is_among(name, length,
                          " oversubscribe allow-run-as-root tag-output report-bindings exclusive "
                          "use-hwthread-cpus overlap label l unbuffered u verbose v genvall pty ");
    return !alone && !strchr(name, '=') && next && *next != '-' && strncmp(next, "./", 2) != 0;
}

static void print_word(FILE *line, const char *word)
{
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=.,:/%@^";
    if (*word && !word[strspn(word, PLAIN)]) {
        fprintf(line, " %s", word);
        return;
    }
    fputs(" '", line);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", line);
        else
            fputc((unsigned char)*word < ' ' ? '?' : *word, line);
    }
    fputc('\'', line);
}

static void print_our_part(FILE *line, char *const *run, char *const *command)
{
    print_word(line, program_invocation_name);
    for (; run < command && strcmp(*run, "--") != 0; run++)
        print_word(line, *run);
    fputs(" --", line);
}

/* Returns the word after the launcher's name, which for Flux includes a verb such as "run". */
static char *const *print_launcher(FILE *line, char *const *command)
{
    print_word(line, *command);
    if (!strcmp(basename(*command), "flux") && command[1] && *command[1] != '-')
        print_word(line, *++command);
    return command + 1;
}

/* Puts our part before each program; a ':' separates the programs of one job. Returns false if a
 * word that was taken for a program is none, so that the line would be wrong. */
static bool print_line(FILE *line, char *const *run, char *const *command)
{
    bool in_program = false;
    int values = 0;
    for (char *const *word = print_launcher(line, command); *word; print_word(line, *word++)) {
        if (values) {
            values--;
        } else if (in_program) {
            in_program = strcmp(*word, ":") != 0;
        } else if (**word == '-') {
            values = strcmp(*word, "--") != 0 ? count_values(word) : 0;
        } else {
            char *path = find_command(*word);
            in_program = path;
            free(path);
            if (!in_program)
                return false;
            print_our_part(line, run, command);
        }
    }
    return in_program;
}

void warn_if_launcher(char *const *run, char *const *command)
{
    if (!is_launcher(*command))
        return;
    for (char *const *word = command + 1; *word; word++)
        if (!strcmp(basename(*word), "patch-audit"))
            return;
    report_warning(basename(*command), "only the ranks on this node are sure to be covered. "
                                       "To cover them all, run:");
    char *text = NULL;
    size_t length;
    FILE *line = open_memstream(&text, &length);
    bool whole = line && print_line(line, run, command);
    if (line)
        fclose(line);
    if (whole) {
        fprintf(stderr, " %s\n", text);
    } else {
        fputc(' ', stderr);
        print_launcher(stderr, command);
        fputs(" OPTION...", stderr);
        print_our_part(stderr, run, command);
        fputs(" PROGRAM...\n", stderr);
    }
    free(text);
}

/* The command line: a command's own options, and those that all share. */
#ifndef AUDIT_CLI_H
#define AUDIT_CLI_H

#include <getopt.h>
#include <stdbool.h>

#include "audit/output/memory.h"

enum { EXIT_CLEAN = 0, EXIT_FINDINGS = 1, EXIT_TROUBLE = 2 };

struct cli_syntax {
    const char *help;     /* usage, purpose and the command's own options */
    const char *examples; /* indented lines */
    /* Long options whose `val` is a letter, ended by a zeroed one. May be NULL. */
    const struct option *options;
    void (*take)(int letter, const char *value, void *data);
    const char *const *kinds; /* of finding, ended by NULL; may be NULL */
    const char *fail_on;      /* the default for --fail-on; NULL means "any" */
    const char *on_request;   /* the kinds, as "one|other", that "any" leaves out; may be NULL */
    bool stop_at_operand;     /* what follows the first operand belongs to another program */
};

/* Returns the index of the first operand. Exits after --help or a mistake. */
int cli_parse(int argc, char **argv, const struct cli_syntax *syntax, void *data);

__attribute__((noreturn, format(printf, 1, 2))) void cli_usage_error(const char *format, ...);

/* A usage error that adds which of `known`, such as "file|pid", is nearest to `typed`. */
__attribute__((noreturn)) void cli_refuse_name(const char *complaint, const char *typed,
                                               const char *known);

/* The position of an option's value, in any case, among `choices` such as "text|json". Exits if it
 * is none of them. */
int cli_choice(const char *option, const char *value, const char *choices);

/* Appends the words of a list that has commas, spaces or newlines between them. */
typedef ARRAY(char *) word_list;
void cli_split(const char *list, word_list *words);
void cli_free_words(word_list *words);

/* The path of a file to read, where "-" is standard input and "~/" the home folder, which a shell
 * leaves alone in --option=~/name. The caller frees it. */
char *cli_path(const char *typed);

bool cli_wants_json(void);
bool cli_wants_color(void);
bool cli_fails_on(const char *kind);

/* Whether --fail-on has the kind's own name. */
bool cli_names(const char *kind);

/* Returns `status`, or EXIT_TROUBLE if the output could not be written. */
int cli_flush(int status);

#endif

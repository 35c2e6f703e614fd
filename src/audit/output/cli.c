#include "audit/output/cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/output/memory.h"
#include "audit/output/text.h"

enum { OPTION_FORMAT = 256, OPTION_COLOR, OPTION_FAIL_ON };

static const char *command_name, *format_name = "text", *color_when = "auto", *fail_on = "any";

void cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *raw = format_list(format, arguments), *message = text_escape(raw);
    va_end(arguments);
    fprintf(stderr, "patch-audit: %s (see 'patch-audit %s%s--help')\n", message,
            command_name ? command_name : "", command_name ? " " : "");
    free(message);
    free(raw);
    _exit(EXIT_TROUBLE); /* so that no leak checker minds what the caller was holding */
}

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list;; at++) {
        size_t span = strcspn(at, ",");
        if (span == length && !strncmp(at, word, length))
            return true;
        at += span;
        if (!*at)
            return false;
    }
}

static const char *one_of(const char *choices, const char *option, const char *value)
{
    if (!list_has(choices, value))
        cli_usage_error("%s takes one of %s, not '%s'", option, choices, value);
    return value;
}

static const char *known_kinds(const char *const *kinds, const char *list)
{
    if (list_has("any,none", list))
        return list;
    char *copy = copy_string(list), *rest = copy;
    for (const char *word; (word = strsep(&rest, ","));) {
        const char *const *kind = kinds;
        while (kind && *kind && strcmp(*kind, word) != 0)
            kind++;
        if (!kind || !*kind)
            cli_usage_error("--fail-on: '%s' is not a kind of finding", word);
    }
    free(copy);
    return list;
}

static void print_help(const struct cli_syntax *syntax)
{
    printf("%s"
           "  --format FORMAT   text (default) or json\n"
           "  --color WHEN      auto (default; honours NO_COLOR), always or never\n",
           syntax->help);
    if (syntax->kinds) {
        printf("  --fail-on KINDS   the findings that give exit status 1 (default: %s);\n"
               "                    any, none, or a list with commas of:\n",
               syntax->fail_on ? syntax->fail_on : "any");
        for (const char *const *kind = syntax->kinds; *kind; kind++)
            printf("                      %s\n", *kind);
    }
    printf("  -h, --help        show this help\n\nExamples:\n%s", syntax->examples);
}

static struct option *all_options(const struct option *own)
{
    static const struct option shared[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"color", required_argument, NULL, OPTION_COLOR},
        {"fail-on", required_argument, NULL, OPTION_FAIL_ON},
        {"help", no_argument, NULL, 'h'},
    };
    ARRAY(struct option) all = {0};
    for (size_t i = 0; i < COUNT(shared); i++)
        *APPEND(all) = shared[i];
    while (own && own->name)
        *APPEND(all) = *own++;
    (void)APPEND(all);
    return all.items;
}

static void take_option(int key, const char *word, const struct cli_syntax *syntax, void *data)
{
    switch (key) {
    case OPTION_FORMAT:
        format_name = one_of("text,json", "--format", optarg);
        break;
    case OPTION_COLOR:
        color_when = one_of("auto,always,never", "--color", optarg);
        break;
    case OPTION_FAIL_ON:
        fail_on = known_kinds(syntax->kinds, optarg);
        break;
    case 'h':
        print_help(syntax);
        _exit(cli_flush(EXIT_CLEAN));
    case ':':
        cli_usage_error("%s needs a value", word);
    case '?':
        if (optopt && strncmp(word, "--", 2) != 0)
            cli_usage_error("unknown option '-%c'", optopt);
        cli_usage_error("unknown option '%s'", word);
    default:
        syntax->take(key, optarg, data);
    }
}

int cli_parse(int argc, char **argv, const struct cli_syntax *syntax, void *data)
{
    struct option *options = all_options(syntax->options);
    const char *letters = syntax->stop_at_operand ? "+:h" : ":h";
    command_name = argv[0];
    if (syntax->fail_on)
        fail_on = syntax->fail_on;
    for (int key; (key = getopt_long(argc, argv, letters, options, NULL)) != -1;)
        take_option(key, argv[optind - 1], syntax, data);
    free(options);
    return optind;
}

bool cli_wants_json(void)
{
    return !strcmp(format_name, "json");
}

bool cli_wants_color(void)
{
    if (strcmp(color_when, "auto") != 0)
        return !strcmp(color_when, "always");
    const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");
    if ((no_color && *no_color) || (terminal && !strcmp(terminal, "dumb")))
        return false;
    return isatty(STDOUT_FILENO);
}

bool cli_fails_on(const char *kind)
{
    return !strcmp(fail_on, "any") || list_has(fail_on, kind);
}

int cli_flush(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "patch-audit: cannot write the output: %s\n", strerror(errno));
    return EXIT_TROUBLE;
}

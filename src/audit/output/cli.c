#include "audit/output/cli.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/output/memory.h"
#include "audit/output/text.h"
#include "base/parse.h"

enum { OPTION_FORMAT = 256, OPTION_COLOR, OPTION_FAIL_ON };

enum color { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER };

static const char *command_name;
static bool wants_json;
static enum color color_when;
static const char *const *kinds; /* of finding, for this command */
static uint64_t failing_kinds;   /* bit N stands for kinds[N] */
static uint64_t named_kinds;     /* those of them that were not given as "any" */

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

void cli_refuse_name(const char *complaint, const char *typed, const char *known)
{
    nearest_name best = {0};
    parse_nearest(&best, typed, known);
    if (best.name[0])
        cli_usage_error("%s; did you mean %s?", complaint, best.name);
    cli_usage_error("%s", complaint);
}

int cli_choice(const char *option, const char *value, const char *choices)
{
    word_list words = {0};
    cli_split(value, &words);
    int position = words.count == 1 ? parse_choice(words.items[0], choices) : -1;
    cli_free_words(&words);
    if (position < 0)
        cli_refuse_name(format_string("%s takes %s, not '%s'", option, choices, value), value,
                        choices);
    return position;
}

void cli_split(const char *list, word_list *words)
{
    static const char separators[] = ", \t\r\n";
    for (size_t length; *(list += strspn(list, separators)); list += length) {
        length = strcspn(list, separators);
        *APPEND(*words) = format_string("%.*s", (int)length, list);
    }
}

void cli_free_words(word_list *words)
{
    EACH (word, *words)
        free(*word);
    free(words->items);
}

char *cli_path(const char *typed)
{
    const char *home = getenv("HOME");
    if (!strcmp(typed, "-"))
        return copy_string("/dev/stdin");
    return home && !strncmp(typed, "~/", 2) ? format_string("%s%s", home, typed + 1)
                                            : copy_string(typed);
}

static void add_name(char **names, const char *prefix, const char *name)
{
    char *longer = format_string("%s|%s%s", *names, prefix, name);
    free(*names);
    *names = longer;
}

static bool is_on_request(const struct cli_syntax *syntax, const char *kind)
{
    return syntax->on_request && parse_choice(kind, syntax->on_request) >= 0;
}

/* The bits of failing_kinds that one word of --fail-on stands for. */
static uint64_t kinds_named(const struct cli_syntax *syntax, const char *word)
{
    uint64_t bits = 0;
    bool any = parse_equal(word, "any");
    char *names = copy_string("any|none");
    for (size_t i = 0; kinds && kinds[i]; i++) {
        if (any ? !is_on_request(syntax, kinds[i]) : parse_equal(word, kinds[i]))
            bits |= 1ULL << i;
        add_name(&names, "", kinds[i]);
    }
    if (parse_choice(word, names) < 0)
        cli_refuse_name(format_string("--fail-on: '%s' is not a kind of finding", word), word,
                        names);
    free(names);
    return bits;
}

static void take_fail_on(const struct cli_syntax *syntax, const char *list)
{
    word_list words = {0};
    cli_split(list, &words);
    if (!words.count)
        cli_usage_error("--fail-on needs a value");
    failing_kinds = named_kinds = 0;
    EACH (word, words) {
        uint64_t bits = kinds_named(syntax, *word);
        failing_kinds |= bits;
        named_kinds |= parse_equal(*word, "any") ? 0 : bits;
    }
    cli_free_words(&words);
}

static void print_help(const struct cli_syntax *syntax)
{
    printf("%s"
           "  --format FORMAT   text (default) or json\n"
           "  --color WHEN      auto (default; honours NO_COLOR), always or never\n",
           syntax->help);
    if (syntax->kinds) {
        printf("  --fail-on KINDS   the findings that give exit status 1: any, none, or a list.\n"
               "                    The default is %s. The kinds are:\n",
               syntax->fail_on ? syntax->fail_on : "any");
        for (const char *const *kind = syntax->kinds; *kind; kind++)
            printf("                      %s%s\n", *kind,
                   is_on_request(syntax, *kind) ? " (not part of any)" : "");
    }
    printf("  -h, --help        show this help\n\nExamples:\n%s", syntax->examples);
}

static struct option *all_options(const struct option *own)
{
    static const struct option shared[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"color", required_argument, NULL, OPTION_COLOR},
        {"colour", required_argument, NULL, OPTION_COLOR},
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

__attribute__((noreturn)) static void refuse_option(const char *word, const struct option *options)
{
    char *name = format_string("%.*s", (int)strcspn(word, "="), word), *names = copy_string("");
    for (const struct option *option = options; option->name; option++) {
        if (!strncmp(name, "--", 2) && !strcmp(name + 2, option->name))
            cli_usage_error("%s takes no value", name);
        add_name(&names, "", option->name);
    }
    const char *bare = name + strspn(name, "-");
    nearest_name best = {0};
    parse_nearest(&best, bare, names);
    if (parse_choice(bare, "text|json") >= 0)
        cli_usage_error("unknown option '%s'; did you mean --format %s?", name, bare);
    if (best.name[0])
        cli_usage_error("unknown option '%s'; did you mean --%s?", name, best.name);
    cli_usage_error("unknown option '%s'", name);
}

static void take_option(int key, const char *word, const struct cli_syntax *syntax, void *data)
{
    switch (key) {
    case OPTION_FORMAT:
        wants_json = cli_choice("--format", optarg, "text|json");
        break;
    case OPTION_COLOR:
        color_when = (enum color)cli_choice("--color", optarg, "auto|always|never");
        break;
    case OPTION_FAIL_ON:
        take_fail_on(syntax, optarg);
        break;
    case 'h':
        print_help(syntax);
        _exit(cli_flush(EXIT_CLEAN));
    case ':':
        cli_usage_error("%s needs a value", word);
    default:
        syntax->take(key, optarg, data);
    }
}

/* getopt_long moves past a word only once it has read the word's last letter. */
static const char *refused_word(char **argv)
{
    const char *next = argv[optind], *last = argv[optind - 1];
    bool in_last = optopt > CHAR_MAX || !optopt || (last[0] == '-' && last[1] == optopt);
    return !in_last && next && next[0] == '-' && next[1] == optopt ? next : last;
}

int cli_parse(int argc, char **argv, const struct cli_syntax *syntax, void *data)
{
    struct option *options = all_options(syntax->options);
    const char *letters = syntax->stop_at_operand ? "+:h" : ":h";
    command_name = argv[0];
    kinds = syntax->kinds;
    take_fail_on(syntax, syntax->fail_on ? syntax->fail_on : "any");
    for (int key; (key = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (key == '?')
            refuse_option(refused_word(argv), options);
        take_option(key, argv[optind - 1], syntax, data);
    }
    free(options);
    return optind;
}

bool cli_wants_json(void)
{
    return wants_json;
}

bool cli_wants_color(void)
{
    if (color_when != COLOR_AUTO)
        return color_when == COLOR_ALWAYS;
    const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");
    if ((no_color && *no_color) || (terminal && !strcmp(terminal, "dumb")))
        return false;
    return isatty(STDOUT_FILENO);
}

static bool is_among(uint64_t bits, const char *kind)
{
    for (size_t i = 0; kinds && kinds[i]; i++)
        if (!strcmp(kind, kinds[i]))
            return bits >> i & 1;
    return false;
}

bool cli_fails_on(const char *kind)
{
    return is_among(failing_kinds, kind);
}

bool cli_names(const char *kind)
{
    return is_among(named_kinds, kind);
}

int cli_flush(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "patch-audit: cannot write the output: %s\n", strerror(errno));
    return EXIT_TROUBLE;
}

#include "host/options.h"

#include "base/error.h"
#include "base/parse.h"

#include <errno.h>
#include <reltap/session.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct setting {
    struct setting *next; /* in the order given */
    const reltap_option *option;
    reltap_option_value value;
    char text[];
};

char *options_expand_home(const char *text)
{
    const char *home = strncmp(text, "~/", 2) == 0 ? secure_getenv("HOME") : NULL;
    char *expanded;
    if (asprintf(&expanded, "%s%s", home ? home : "", home ? text + 1 : text) >= 0)
        return expanded;
    fail_with(ENOMEM, "out of memory");
    return NULL;
}

static bool parse_member(const char *text, const char *choices, uint64_t *bits)
{
    int position = parse_choice(text, choices);
    if (position >= 0 && position < 64) {
        *bits |= UINT64_C(1) << position;
    } else if (parse_equal(text, "all")) {
        uint64_t all = 1;
        for (const char *bar = choices; (bar = strchr(bar, '|')); bar++)
            all = all << 1 | 1;
        *bits |= all;
    } else {
        return parse_equal(text, "none");
    }
    return true;
}

static bool parse_set(const char *text, const char *choices, uint64_t *bits)
{
    static const char SEPARATORS[] = ",+| ";
    while (*(text += strspn(text, SEPARATORS))) {
        char word[64] = {0};
        size_t length = strcspn(text, SEPARATORS);
        if (length >= sizeof word || !parse_member(memcpy(word, text, length), choices, bits))
            return false;
        text += length;
    }
    return true;
}

static int parse_number(const reltap_option *option, const char *text, uint64_t *number)
{
    const char *wanted = NULL, *choices = "";
    bool on = false;
    switch (option->type) {
    case RELTAP_OPTION_BOOL:
        wanted = parse_bool(text, &on) ? NULL : "on or off";
        *number = on;
        break;
    case RELTAP_OPTION_SIZE:
        wanted = parse_size(text, number) ? NULL : "a size such as 4096, 12k or 1MiB";
        break;
    case RELTAP_OPTION_CHOICE:
        choices = option->choices;
        *number = (uint64_t)parse_choice(text, choices);
        wanted = *number != UINT64_MAX ? NULL : "one of ";
        break;
    case RELTAP_OPTION_SET:
        choices = option->choices;
        wanted = parse_set(text, choices, number) ? NULL : "all, none or some of ";
        break;
    default:
        break;
    }
    if (!wanted)
        return 0;
    nearest_name best = {0};
    parse_nearest(&best, text, choices);
    fail(EINVAL, "%s must be %s%s, not \"%s\"", option->name, wanted, choices, text);
    return *best.name ? fail(EINVAL, "%s: did you mean %s?", reltap_error(), best.name) : -EINVAL;
}

static int add(struct setting **place, const reltap_option *option, const char *text, bool given)
{
    while (*place && ((*place)->option != option || option->type == RELTAP_OPTION_LIST))
        place = &(*place)->next;
    struct setting *earlier = *place;
    uint64_t number = earlier ? earlier->value.number : 0;
    int status = parse_number(option, text, &number);
    if (status < 0)
        return status;
    size_t length = strlen(text) + 1;
    struct setting *setting = malloc(sizeof *setting + length);
    if (!setting)
        return fail_with(ENOMEM, "out of memory");
    setting->next = earlier ? earlier->next : NULL;
    setting->option = option;
    setting->value = (reltap_option_value){sizeof setting->value, given, setting->text, number};
    memcpy(setting->text, text, length);
    *place = setting;
    free(earlier);
    return 0;
}

static const reltap_option *find_option(const reltap_option *const *declared, const char *key)
{
    while (*declared && !parse_equal(key, (*declared)->name))
        declared++;
    return *declared;
}

static int unknown_key(const reltap_option *const *declared, const char *key)
{
    nearest_name best = {0};
    for (const reltap_option *const *option = declared; *option; option++)
        parse_nearest(&best, key, (*option)->name);
    fail(EINVAL, "unknown option \"%s\"", key);
    if (*best.name)
        fail(EINVAL, "%s (did you mean %s?)", reltap_error(), best.name);
    fail(EINVAL, "%s; it takes %s", reltap_error(), *declared ? (*declared)->name : "none");
    while (*declared && *++declared)
        fail(EINVAL, "%s, %s", reltap_error(), (*declared)->name);
    return -EINVAL;
}

static int parse_given(struct setting **settings, const reltap_option *const *declared, char *text)
{
    const reltap_option *last = NULL;
    for (char *key; (key = parse_item(&text, ','));) {
        const char *value = parse_value(key, '=');
        const reltap_option *option = find_option(declared, key);
        if (!option && !value && last &&
            (last->type == RELTAP_OPTION_SET || last->type == RELTAP_OPTION_LIST)) {
            /* The "b" of "key=a,b". */
            option = last;
            value = key;
        }
        if (!option)
            return unknown_key(declared, key);
        if (!value && option->type != RELTAP_OPTION_BOOL)
            return fail(EINVAL, "%s needs a value, as in %s=...", option->name, option->name);
        char *expanded = options_expand_home(value ? value : "on");
        int status = expanded ? add(settings, option, expanded, true) : -ENOMEM;
        free(expanded);
        if (status < 0)
            return status;
        last = option;
    }
    return 0;
}

int options_parse(struct setting **settings, const reltap_option *const *declared, char *text)
{
    int status = parse_given(settings, declared, text);
    for (; status == 0 && *declared; declared++)
        if ((*declared)->fallback && !options_find(*settings, (*declared)->name, 0))
            status = add(settings, *declared, (*declared)->fallback, false);
    return status;
}

void options_free(struct setting *settings)
{
    while (settings) {
        struct setting *next = settings->next;
        free(settings);
        settings = next;
    }
}

const reltap_option_value *options_find(const struct setting *settings, const char *name,
                                        uint32_t index)
{
    for (; settings; settings = settings->next)
        if (parse_equal(name, settings->option->name) && index-- == 0)
            return &settings->value;
    return NULL;
}

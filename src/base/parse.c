#include "base/parse.h"

#include <string.h>

static const char SPACES[] = " \t\r\n";

static char *trim(char *text)
{
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1]))
        text[--length] = '\0';
    return text;
}

static char *item_end(char *text, char separator)
{
    unsigned depth = 0;
    bool quoted = false;
    for (; *text; text++) {
        if (*text == '"')
            quoted = !quoted;
        else if (quoted)
            continue;
        else if (*text == '(')
            depth++;
        else if (*text == ')' && depth)
            depth--;
        else if (*text == separator && !depth)
            break;
    }
    return text;
}

char *parse_item(char **list, char separator)
{
    while (*list && **list) {
        char *item = *list;
        char *end = item_end(item, separator);
        *list = *end ? end + 1 : end;
        *end = '\0';
        item = trim(item);
        if (*item)
            return item;
    }
    return NULL;
}

char *parse_value(char *item, char separator)
{
    char *value = strchr(item, separator);
    if (!value)
        return NULL;
    *value = '\0';
    trim(item);
    value = trim(value + 1);
    size_t length = strlen(value);
    if (length < 2 || value[0] != '"' || strchr(value + 1, '"') != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

char *parse_plugin_spec(char **list)
{
    *list += strspn(*list, ",; \t\n");
    bool bare = (*list)[strcspn(*list, ",;:")] == ',';
    return parse_item(list, bare ? ',' : ';');
}

bool parse_names_plugin(const char *spec, const char *name)
{
    const char *end = strchrnul(spec, ':'), *slash = memrchr(spec, '/', (size_t)(end - spec));
    const char *start = slash ? slash + 1 : spec, *after = start + strlen(name);
    if (strncasecmp(start, name, strlen(name)) != 0)
        return false;
    after += strncmp(after, ".so", 3) ? 0 : 3;
    return after + strspn(after, " \t") == end;
}

static int fold(char letter)
{
    if (letter == '_')
        return '-';
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool is_word(const char *text, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (fold(text[i]) != fold(word[i]))
            return false;
    return !text[length];
}

bool parse_equal(const char *one, const char *other)
{
    return is_word(one, other, strlen(other));
}

int parse_choice(const char *text, const char *choices)
{
    for (int position = 0;; position++) {
        size_t length = strcspn(choices, "|");
        if (is_word(text, choices, length))
            return position;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

bool parse_bool(const char *text, bool *value)
{
    int position = parse_choice(text, "off|on|no|yes|false|true|0|1");
    if (position < 0)
        return false;
    *value = position % 2;
    return true;
}

/* Returns what follows the number, or NULL if there is none or it is too large. */
static const char *read_number(const char *text, uint64_t *value)
{
    static const char DIGITS[] = "0123456789abcdef";
    size_t base = 10;
    if (text[0] == '0' && fold(text[1]) == 'x') {
        base = 16;
        text += 2;
    }
    const char *first = text;
    *value = 0;
    for (const char *digit; (digit = memchr(DIGITS, fold(*text), base)); text++)
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit - DIGITS, value))
            return NULL;
    return text == first ? NULL : text;
}

bool parse_size(const char *text, uint64_t *value)
{
    uint64_t number;
    const char *rest = read_number(text, &number);
    if (!rest)
        return false;
    int unit =
        parse_choice(rest + strspn(rest, SPACES), "|b|bytes|k|kb|kib|m|mb|mib|g|gb|gib|t|tb|tib");
    if (unit < 0)
        return false;
    int shift = unit / 3 * 10;
    if (number > UINT64_MAX >> shift)
        return false;
    *value = number << shift;
    return true;
}

enum { NAME_SIZE = sizeof(((nearest_name *)0)->name) };

static unsigned least(unsigned one, unsigned other)
{
    return one < other ? one : other;
}

/* The edit distance, with a swap of two neighbours as one edit. `length` is below NAME_SIZE. */
static unsigned count_edits(const char *typed, const char *name, size_t length)
{
    unsigned rows[3][NAME_SIZE];
    for (size_t j = 0; j <= length; j++)
        rows[0][j] = (unsigned)j;
    size_t i = 0;
    for (; typed[i]; i++) {
        const unsigned *before = rows[(i + 2) % 3], *last = rows[i % 3];
        unsigned *row = rows[(i + 1) % 3];
        row[0] = last[0] + 1;
        for (size_t j = 0; j < length; j++) {
            unsigned changed = last[j] + (fold(typed[i]) != fold(name[j]));
            row[j + 1] = least(changed, least(last[j + 1], row[j]) + 1);
            if (i && j && fold(typed[i]) == fold(name[j - 1]) &&
                fold(typed[i - 1]) == fold(name[j]))
                row[j + 1] = least(row[j + 1], before[j - 1] + 1);
        }
    }
    return rows[i % 3][length];
}

void parse_nearest(nearest_name *best, const char *typed, const char *names)
{
    size_t typed_length = strlen(typed);
    for (size_t length; *names; names += length + (names[length] == '|')) {
        length = strcspn(names, "|");
        if (length >= NAME_SIZE || typed_length >= NAME_SIZE)
            continue;
        unsigned edits = count_edits(typed, names, length);
        bool starts =
            typed_length > 1 && typed_length < length && is_word(typed, names, typed_length);
        if ((!starts && edits > (length + 1) / 3) || (best->name[0] && edits >= best->edits))
            continue;
        memcpy(best->name, names, length);
        best->name[length] = '\0';
        best->edits = edits;
    }
}

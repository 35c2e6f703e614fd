#include "monitor/hooks/signature.h"

#include "base/error.h"
#include "base/sys.h"
#include "patcher/objects/objects.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

struct type {
    uint8_t kind, bytes;
};

struct parser {
    const char *text, *at;
};

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Each list has a space on both sides of every name. */
static const struct {
    struct type type;
    const char *names;
} named_types[] = {
    {{RELTAP_TYPE_VOID, 0}, " void "},
    {{RELTAP_TYPE_POINTER, 8}, " ptr pointer "},
    {{RELTAP_TYPE_STRING, 8}, " str string "},
    {{RELTAP_TYPE_REAL, 4}, " float "},
    {{RELTAP_TYPE_REAL, 8}, " double "},
    {{RELTAP_TYPE_SIGNED, 1}, " int8_t "},
    {{RELTAP_TYPE_SIGNED, 2}, " int16_t "},
    {{RELTAP_TYPE_SIGNED, 4}, " int32_t pid_t key_t clockid_t "},
    {{RELTAP_TYPE_SIGNED, 8}, " int64_t ssize_t off_t off64_t time_t intptr_t ptrdiff_t intmax_t "},
    {{RELTAP_TYPE_UNSIGNED, 1}, " uint8_t bool _Bool "},
    {{RELTAP_TYPE_UNSIGNED, 2}, " uint16_t "},
    {{RELTAP_TYPE_UNSIGNED, 4}, " uint32_t uint mode_t uid_t gid_t socklen_t useconds_t "},
    {{RELTAP_TYPE_UNSIGNED, 8},
     " uint64_t ulong size_t uintptr_t uintmax_t dev_t pthread_t nfds_t "},
};

static int complain(const struct parser *parser, int code, const char *what)
{
    return fail(code, "column %d of \"%.200s\": %s", (int)(parser->at - parser->text) + 1,
                parser->text, what);
}

static size_t peek_word(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
    return *parser->at >= '0' && *parser->at <= '9' ? 0 : strspn(parser->at, WORD_CHARACTERS);
}

static bool take_one_of(struct parser *parser, const char *names)
{
    size_t length = peek_word(parser);
    for (const char *space = names; length && space[1]; space = strchr(space + 1, ' ')) {
        if (!strncmp(space + 1, parser->at, length) && space[1 + length] == ' ') {
            parser->at += length;
            return true;
        }
    }
    return false;
}

static bool take(struct parser *parser, const char *punctuation)
{
    peek_word(parser);
    bool found = !strncmp(parser->at, punctuation, strlen(punctuation));
    parser->at += found ? strlen(punctuation) : 0;
    return found;
}

static void skip_qualifiers(struct parser *parser)
{
    while (take_one_of(parser, " const volatile restrict __restrict "))
        ;
}

/* C's integer types, whose words come in any order. */
static bool take_integer(struct parser *parser, struct type *type)
{
    const char *start = parser->at;
    int sign = 0;
    *type = (struct type){.bytes = sizeof(int)};
    for (;; skip_qualifiers(parser)) {
        if (take_one_of(parser, " signed "))
            sign = 1;
        else if (take_one_of(parser, " unsigned "))
            sign = -1;
        else if (take_one_of(parser, " char "))
            type->bytes = 1;
        else if (take_one_of(parser, " short "))
            type->bytes = sizeof(short);
        else if (take_one_of(parser, " long "))
            type->bytes = sizeof(long);
        else if (!take_one_of(parser, " int "))
            break;
    }
    bool is_unsigned = sign < 0 || (!sign && type->bytes == 1 && CHAR_MIN == 0);
    type->kind = is_unsigned ? RELTAP_TYPE_UNSIGNED : RELTAP_TYPE_SIGNED;
    return parser->at != start;
}

static bool take_named(struct parser *parser, struct type *type)
{
    for (size_t i = 0; i < COUNT(named_types); i++) {
        if (take_one_of(parser, named_types[i].names)) {
            *type = named_types[i].type;
            return true;
        }
    }
    return false;
}

/* Any pointer is a `ptr`: only the author knows whether a char * can be read as a `str`. */
static int take_type(struct parser *parser, struct type *type)
{
    skip_qualifiers(parser);
    if (!peek_word(parser))
        return complain(parser, EINVAL, "expected a type");
    struct parser start = *parser;
    bool known = take_integer(parser, type) || take_named(parser, type);
    if (known && take_one_of(parser, " double "))
        return complain(&start, ENOTSUP, "long double cannot be passed on");
    bool aggregate = !known && take_one_of(parser, " struct union ");
    if (!known && !aggregate && take_one_of(parser, " enum ")) {
        known = true;
        *type = (struct type){RELTAP_TYPE_SIGNED, sizeof(int)};
        size_t tag = peek_word(parser);
        parser->at += tag;
    } else if (!known) {
        size_t length = peek_word(parser);
        parser->at += length;
    }
    for (skip_qualifiers(parser); take(parser, "*"); skip_qualifiers(parser)) {
        known = true;
        *type = (struct type){RELTAP_TYPE_POINTER, sizeof(void *)};
    }
    if (known)
        return 0;
    if (aggregate)
        return complain(&start, ENOTSUP, "a struct or union by value cannot be passed on");
    return complain(&start, EINVAL,
                    "unknown type: use a C integer type, float, double, ptr or str");
}

static int take_parameter(struct parser *parser, struct signature *signature)
{
    peek_word(parser);
    struct parser start = *parser;
    struct type type = {0};
    if (take(parser, "..."))
        return complain(&start, ENOTSUP, "unknown variadic arguments cannot be passed on");
    int result = take_type(parser, &type);
    if (result)
        return result;
    if (type.kind == RELTAP_TYPE_VOID)
        return signature->count || *parser->at != ')'
                   ? complain(&start, EINVAL, "void can only stand alone")
                   : 0;
    bool real = type.kind == RELTAP_TYPE_REAL;
    if (real ? signature->count - signature->words == MAX_REALS : signature->words == MAX_WORDS)
        return complain(&start, ENOTSUP,
                        "at most 16 integers or pointers and 8 reals can be passed on");
    signature->words += !real;
    signature->types[signature->count] = type.kind;
    signature->bytes[signature->count++] = type.bytes;
    size_t name = peek_word(parser);
    parser->at += name;
    return 0;
}

/* Whether a list has the name, less the marks that libc puts on a function's other forms. */
static bool lists_function(const char *names, const char *name)
{
    char word[NAME_BYTES];
    name += !strncmp(name, "__isoc99_", 9) || !strncmp(name, "__isoc23_", 9) ? 9
            : !strncmp(name, "__", 2)                                        ? 2
                                                                             : 0;
    char *end = stpcpy(word, name);
    if (end - word > 4 && !strcmp(end - 4, "_chk"))
        end[-4] = '\0';
    return take_one_of(&(struct parser){word, word}, names);
}

static int check_forwardable(const struct parser *name, const struct signature *signature)
{
    static const char *const twice = "it returns twice, so it cannot be called through a frame";
    static const char *const by_caller = "it acts on behalf of its caller, which would be the hook";
    static const char *const variadic = "its variadic arguments cannot be passed on";
    static const char *const too_few = "it is variadic: list every argument that it can take";
    const struct {
        const char *names, *why;
        unsigned allowed_from; /* with this many arguments it is safe */
    } hazards[] = {
        {" setjmp _setjmp sigsetjmp _sigsetjmp vfork getcontext swapcontext ", twice, UINT_MAX},
        {" dlopen dlmopen dlsym dlvsym ", by_caller, UINT_MAX},
        {" printf fprintf sprintf snprintf dprintf asprintf wprintf fwprintf swprintf "
         "obstack_printf scanf fscanf sscanf wscanf fwscanf swscanf execl execle execlp syslog err "
         "errx warn warnx error error_at_line makecontext ",
         variadic, UINT_MAX},
        {" open open64 fcntl fcntl64 ioctl ", too_few, 3},
        {" openat openat64 sem_open mq_open semctl ptrace ", too_few, 4},
        {" mremap prctl ", too_few, 5},
        {" syscall clone ", too_few, 7},
        {" errno_location ", "the hook calls it itself, and libreltap.a hooks its own calls",
         objects_self_is_host ? UINT_MAX : 0},
    };
    for (size_t i = 0; i < COUNT(hazards); i++)
        if (signature->count < hazards[i].allowed_from &&
            lists_function(hazards[i].names, signature->name))
            return fail(ENOTSUP, "column %d of \"%.200s\": cannot hook %s: %s",
                        (int)(name->at - name->text) + 1, name->text, signature->name,
                        hazards[i].why);
    return 0;
}

int signature_parse(const char *text, struct signature *signature)
{
    struct parser parser = {text, text};
    struct type result_type = {0};
    memset(signature, 0, sizeof *signature);
    int result = take_type(&parser, &result_type);
    if (result)
        return result;
    signature->result_type = result_type.kind;
    signature->result_bytes = result_type.bytes;
    size_t length = peek_word(&parser);
    const struct parser name = parser;
    if (!length || length >= sizeof signature->name)
        return complain(&parser, EINVAL,
                        length ? "the name is too long" : "expected the function's name");
    memcpy(signature->name, parser.at, length);
    parser.at += length;
    if (!take(&parser, "("))
        return complain(&parser, EINVAL, "expected '('");
    for (bool done = take(&parser, ")"); !done;) {
        if ((result = take_parameter(&parser, signature)))
            return result;
        if (!(done = take(&parser, ")")) && !take(&parser, ","))
            return complain(&parser, EINVAL, "expected ',' or ')'");
    }
    take(&parser, ";");
    peek_word(&parser);
    return *parser.at ? complain(&parser, EINVAL, "expected the end")
                      : check_forwardable(&name, signature);
}

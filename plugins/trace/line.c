#include "line.h"

#include "base/clock.h"
#include "base/sys.h"

#include <string.h>
#include <unistd.h>

void format_header(struct text *text, enum format format, const char *run)
{
    static const char *const AROUND[][2] = {
        [FORMAT_TEXT] = {"# reltap trace, run ", "\n"},
        [FORMAT_JSONL] = {"{\"event\":\"trace\",\"schema_version\":1,\"run\":\"", "\"}\n"},
        [FORMAT_PERFETTO] = {"[{\"name\":\"reltap\",\"cat\":\"trace\",\"ph\":\"M\",\"ts\":0,"
                             "\"pid\":0,\"tid\":0,\"args\":{\"run\":\"",
                             "\"}}\n"},
    };
    text_add(text, AROUND[format][0]);
    text_add(text, run);
    text_add(text, AROUND[format][1]);
}

const char *format_trailer(enum format format)
{
    return format == FORMAT_PERFETTO ? "]\n" : "";
}

static void add_number(struct line *line, const char *before, uint64_t number, unsigned digits)
{
    text_add(&line->text, before);
    text_number(&line->text, number, 10, digits);
}

static void add_ids(struct line *line, const char *before_pid, const char *before_tid)
{
    add_number(line, before_pid, (uint64_t)line->pid, 1);
    add_number(line, before_tid, (uint64_t)line->tid, 1);
}

/* Its comma comes first, so that the array can be closed after any line. */
static void begin_trace_event(struct line *line, const char *event, const char *title,
                              const char *phase)
{
    text_add(&line->text, ",{\"name\":");
    line_word(line, title);
    line_key(line, "cat");
    line_word(line, event);
    line_key(line, "ph");
    line_word(line, phase);
    add_number(line, ",\"ts\":", line->time / 1000, 1);
    add_number(line, ".", line->time % 1000, 3);
    add_ids(line, ",\"pid\":", ",\"tid\":");
    text_add(&line->text, ",\"args\":{");
}

void line_begin(struct line *line, enum format format, const char *event, const char *title,
                const char *phase)
{
    line->format = format;
    line->pid = getpid();
    line->tid = (pid_t)sys2(SYS_gettid, 0, 0);
    line->time = clock_nanoseconds(CLOCK_MONOTONIC);
    line->text = text_in(line->buffer, sizeof line->buffer);
    if (format == FORMAT_PERFETTO) {
        begin_trace_event(line, event, title, phase);
        return;
    }
    add_number(line, format == FORMAT_JSONL ? "{\"time\":" : "", line->time / SECOND, 1);
    add_number(line, ".", line->time % SECOND, 9);
    if (format == FORMAT_JSONL)
        add_ids(line, ",\"pid\":", ",\"tid\":");
    else
        add_ids(line, " ", "/");
    text_add(&line->text, format == FORMAT_JSONL ? ",\"event\":" : " ");
    line_word(line, event);
}

void line_key(struct line *line, const char *key)
{
    bool json = line->format != FORMAT_TEXT, first = line->buffer[line->text.length - 1] == '{';
    text_add(&line->text, !json ? " " : first ? "\"" : ",\"");
    text_add(&line->text, key);
    text_add(&line->text, json ? "\":" : "=");
}

void line_string(struct line *line, const char *string, size_t limit)
{
    text_add(&line->text, "\"");
    text_escaped(&line->text, string, line->format != FORMAT_TEXT, limit);
    text_add(&line->text, "\"");
}

void line_word(struct line *line, const char *word)
{
    if (line->format == FORMAT_TEXT)
        text_escaped(&line->text, word, false, MAX_STRING);
    else
        line_string(line, word, MAX_STRING);
}

/* A string in JSON, whose readers may keep only 53 bits of a number. */
void line_address(struct line *line, uint64_t address)
{
    char buffer[24];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "0x");
    text_number(&text, address, 16, 1);
    line_word(line, buffer);
}

/* A number of 100 bits or so, times a power of two. */
struct wide {
    unsigned __int128 digits;
    int twos;
};

static struct wide normal(unsigned __int128 digits, int twos)
{
    for (; digits >> 101; digits >>= 1)
        twos++;
    for (; digits && !(digits >> 100); digits <<= 1)
        twos--;
    return (struct wide){digits, twos};
}

/* Rounded to billionths. A number of over four billion gives UINT64_MAX. */
static uint64_t billionths(struct wide number)
{
    enum { DROPPED = 20 }; /* bits, to make room for the product */
    int shift = -number.twos - DROPPED - 1;
    if (!number.digits || shift > 127)
        return 0;
    if (number.twos > -69)
        return UINT64_MAX;
    return (uint64_t)((((number.digits >> DROPPED) * SECOND >> shift) + 1) / 2);
}

/* To nine decimals. printf may allocate and follows the program's locale, and any arithmetic on
 * reals would raise the program's floating-point flags. */
void line_real(struct line *line, double real)
{
    enum { FRACTION_BITS = 52, NOT_FINITE = 0x7ff, BIAS = 1023 + FRACTION_BITS };
    uint64_t bits, one = UINT64_C(1) << FRACTION_BITS;
    memcpy(&bits, &real, sizeof bits);
    int biased = bits >> FRACTION_BITS & NOT_FINITE, exponent = 0;
    bool negative = bits >> 63 && bits << 1;
    if (biased == NOT_FINITE) {
        line_word(line, bits % one ? "nan" : negative ? "-inf" : "inf");
        return;
    }
    struct wide size = normal(bits % one + (biased ? one : 0), biased + !biased - BIAS);
    if (size.digits && (billionths(size) >= SECOND * SECOND || billionths(size) < SECOND / 1000)) {
        for (; billionths(size) < SECOND * 10; exponent--)
            size = normal(size.digits * 10, size.twos);
        for (; billionths(size) >= SECOND * 10; exponent++)
            size = normal(size.digits / 10, size.twos);
    }
    uint64_t scaled = billionths(size), fraction = scaled % SECOND;
    unsigned digits = 9;
    for (; digits > 1 && fraction % 10 == 0; digits--)
        fraction /= 10;
    add_number(line, negative ? "-" : "", scaled / SECOND, 1);
    add_number(line, ".", fraction, digits);
    if (exponent)
        add_number(line, exponent < 0 ? "e-" : "e", (uint64_t)__builtin_abs(exponent), 1);
}

void line_number_field(struct line *line, const char *key, uint64_t number)
{
    line_key(line, key);
    text_number(&line->text, number, 10, 1);
}

void line_end(struct line *line, uint64_t mapped_bytes)
{
    static const char *const ENDS[] = {
        [FORMAT_TEXT] = "\n", [FORMAT_JSONL] = "}\n", [FORMAT_PERFETTO] = "}}\n"};
    if (line->format == FORMAT_PERFETTO && mapped_bytes) {
        text_add(&line->text, "}}");
        begin_trace_event(line, "memory", "mapped", "C");
        line_number_field(line, "bytes", mapped_bytes);
    }
    text_add(&line->text, ENDS[line->format]);
}

/* The syntax of one line of a trace, in each format. All of it is safe in a RELEASE callback. */
#ifndef TRACE_LINE_H
#define TRACE_LINE_H

#include "base/text.h"

#define FORMAT_CHOICES "text|jsonl|perfetto"
enum format { FORMAT_TEXT, FORMAT_JSONL, FORMAT_PERFETTO };

/* A line is built on the program's stack, and must fit in PIPE_BUF. */
enum { MAX_LINE = 2048, MAX_STRING = 400 };

struct line {
    enum format format;
    int pid, tid;
    uint64_t time; /* CLOCK_MONOTONIC, in nanoseconds */
    struct text text;
    char buffer[MAX_LINE];
};

/* What a file starts and ends with. */
void format_header(struct text *text, enum format format, const char *run);
const char *format_trailer(enum format format);

/* `title` and `phase` are Trace Event JSON's "name" and "ph". */
void line_begin(struct line *line, enum format format, const char *event, const char *title,
                const char *phase);

/* Starts a field, whose value comes next. */
void line_key(struct line *line, const char *key);

/* Values. In JSON a word is a string; in text it goes without quotes. */
void line_word(struct line *line, const char *word);
void line_string(struct line *line, const char *string, size_t limit);
void line_address(struct line *line, uint64_t address);
void line_real(struct line *line, double real);

void line_number_field(struct line *line, const char *key, uint64_t number);

/* In Trace Event JSON, `mapped_bytes` adds a point to that curve, unless it is 0. */
void line_end(struct line *line, uint64_t mapped_bytes);

#endif

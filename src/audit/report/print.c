#include "audit/report/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/files.h"
#include "audit/output/report.h"
#include "audit/output/table.h"
#include "audit/output/text.h"

/* How much of each list the text shows. */
enum { MOST_STATES = 4, MOST_PLACES = 2, MOST_OBJECTS = 3, LONGEST_RANKS = 32 };

/* One paragraph, built in pieces. */
struct line {
    FILE *file;
    char *text;
    size_t length;
};

static FILE *line_begin(struct line *line)
{
    return line->file = checked(open_memstream(&line->text, &line->length));
}

/* `row` says whether it is a finding. */
static void line_end(struct line *line, const json_t *row)
{
    const char *finding = text_of(row, "finding");
    if (*finding)
        fprintf(line->file, " [%s]", finding);
    fclose(line->file);
    print_wrapped(*finding ? STYLE_BAD : STYLE_PLAIN, 2, "%s", (char *)checked(line->text));
    free(line->text);
}

static void add_count(FILE *to, long long count, const char *thing)
{
    fprintf(to, "%lld %s%s", count, thing, count == 1 ? "" : strstr(thing, "process") ? "es" : "s");
}

static void add_place(FILE *to, const json_t *place)
{
    const char *job = text_of(place, "job"), *step = text_of(place, "step");
    const char *ranks = text_of(place, "ranks"), *host = text_of(place, "host");
    if (*job || *step)
        fprintf(to, "job %s%s%s ", job, *job && *step ? "." : "", step);
    bool is_long = strlen(ranks) > LONGEST_RANKS;
    int shown = is_long ? (int)((char *)memrchr(ranks, ',', LONGEST_RANKS) + 1 - ranks) : -1;
    if (*ranks)
        fprintf(to, "rank%s %.*s%s", strpbrk(ranks, ",-") ? "s" : "", shown, ranks,
                is_long ? "..." : "");
    else
        fputs("rank unknown", to);
    if (*host)
        fprintf(to, " on %s", host);
}

static void add_places(FILE *to, const json_t *row)
{
    size_t count = count_of(row, "where");
    for (size_t i = 0; i < count && i < MOST_PLACES; i++) {
        fputs(i ? "; " : ": ", to);
        add_place(to, json_array_get(json_object_get(row, "where"), i));
    }
    if (count > MOST_PLACES)
        fprintf(to, "; and in %zu more step%s", count - MOST_PLACES, plural(count - MOST_PLACES));
}

static const char *state_in_words(const char *state)
{
    static const char *const WORDS[][2] = {
        {"fed", "fed by reltap"},
        {"told", "told by reltap"},
        {"declined", "on its own hooks"},
        {"stopped", "stopped caching"},
    };
    for (size_t i = 0; i < COUNT(WORDS); i++)
        if (!strcmp(state, WORDS[i][0]))
            return WORDS[i][1];
    return state;
}

static void print_state(const json_t *row, const char *unit)
{
    struct line line;
    FILE *to = line_begin(&line);
    fprintf(to, "%s: %s in ", text_of(row, "cache"), state_in_words(text_of(row, "state")));
    add_count(to, number_of(row, "count"), unit);
    if (number_of(row, "releases")) {
        fputs(", ", to);
        add_count(to, number_of(row, "releases"), "release");
    }
    if (*text_of(row, "detail") && (!number_of(row, "releases") || *text_of(row, "finding")))
        fprintf(to, " (%s)", text_of(row, "detail"));
    add_places(to, row);
    line_end(&line, row);
}

static void print_states(const json_t *report, const char *unit)
{
    size_t left_out = 0, shown[2] = {0}; /* of this cache's plain rows, and of its findings */
    const char *cache = "";
    EACH_IN (row, report, "caches") {
        if (strcmp(cache, text_of(row, "cache")) != 0)
            shown[0] = shown[1] = 0;
        cache = text_of(row, "cache");
        if (shown[*text_of(row, "finding") != '\0']++ < MOST_STATES)
            print_state(row, unit);
        else
            left_out++;
    }
    if (left_out)
        print_wrapped(STYLE_PLAIN, 2, "and %zu more state%s, which --format json lists", left_out,
                      plural(left_out));
}

/* The first objects among those rows of `list` whose `key` is `value`, with their `figure`. */
static void add_objects(FILE *to, const json_t *owner, const char *list, const char *key,
                        const char *value, const char *figure)
{
    size_t count = 0;
    EACH_IN (row, owner, list) {
        const char *object = text_of(row, "object");
        if (strcmp(text_of(row, key), value) != 0 || !number_of(row, figure) ||
            count++ >= MOST_OBJECTS)
            continue;
        fprintf(to, "%s%lld by %s", count > 1 ? ", " : ": ", number_of(row, figure),
                *object ? file_name(object) : "unknown code");
        if (*text_of(row, "cause"))
            fprintf(to, " (%s)", text_of(row, "cause"));
    }
    if (count > MOST_OBJECTS)
        fputs(", ...", to);
}

/* It names who released registered memory, or if none did, who released any. */
static void print_missed(const json_t *report, const json_t *row)
{
    struct line line;
    FILE *to = line_begin(&line);
    fprintf(to, "%s's own hooks missed ", text_of(row, "cache"));
    add_count(to, number_of(row, "missed"), "release");
    bool seen = json_is_number(json_object_get(row, "missed_registered"));
    long long registered = number_of(row, "missed_registered");
    bool partly = number_of(row, "registrations_unseen");
    if (registered)
        fprintf(to, ", %s%lld of registered memory", partly ? "at least " : "", registered);
    add_objects(to, report, "missed_by", "cache", text_of(row, "cache"),
                registered ? "missed_registered" : "missed");
    if (!registered && number_of(row, "missed"))
        fprintf(to, "; %s",
                !seen    ? "what was registered cannot be seen"
                : partly ? "none is known to be of registered memory"
                         : "none was of registered memory");
    line_end(&line, row);
}

static void print_ranks(const json_t *row, const char *what)
{
    if (!number_of(row, "count"))
        return;
    struct line line;
    FILE *to = line_begin(&line);
    add_count(to, number_of(row, "count"), "rank");
    fprintf(to, " %s", what);
    add_places(to, row);
    line_end(&line, row);
}

static void print_stats(const json_t *stats)
{
    struct line line;
    FILE *to = line_begin(&line);
    fputs("stats of ", to);
    add_count(to, number_of(stats, "processes"), "process");
    fputs(count_of(stats, "totals") ? ":" : ": no events", to);
    EACH_IN (total, stats, "totals")
        fprintf(to, "%s %lld %s", total_index ? "," : "", number_of(total, "count"),
                text_of(total, "event"));
    if (number_of(stats, "uncounted"))
        fprintf(to, ", %lld uncounted", number_of(stats, "uncounted"));
    line_end(&line, NULL);
    EACH_IN (total, stats, "totals") {
        if (strcmp(text_of(total, "event"), "release") != 0)
            continue;
        fputs("most releases", line_begin(&line));
        add_objects(line.file, stats, "rows", "event", "release", "count");
        line_end(&line, NULL);
    }
}

void print_jobs_report(const json_t *report)
{
    const json_t *summary = json_object_get(report, "summary");
    const json_t *stats = json_object_get(report, "stats");
    long long others = number_of(summary, "other_processes");
    add_count(stdout, number_of(summary, "jobs"), "job");
    fputs(", ", stdout);
    add_count(stdout, number_of(summary, "ranks"), "rank");
    if (others) {
        fputs(", ", stdout);
        add_count(stdout, others, "other process");
    }
    print_outcome(report);
    print_states(report, others ? "process" : "rank");
    EACH_IN (row, report, "missed")
        print_missed(report, row);
    print_ranks(json_object_get(report, "missing"), "left no record");
    print_ranks(json_object_get(report, "unfinished"), "left only early figures");
    print_ranks(json_object_get(report, "without_mpi"), "loaded no MPI library under reltap");
    if (number_of(stats, "processes"))
        print_stats(stats);
}

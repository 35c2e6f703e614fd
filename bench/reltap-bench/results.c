/* Keeps the measures, judges them against their targets, and prints them. */
#include "driver.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_RESULTS = 256, SHORT_TEXT = 48, LONG_TEXT = 128 };

struct result {
    char group[SHORT_TEXT], name[LONG_TEXT], unit[SHORT_TEXT], against[SHORT_TEXT];
    struct {
        char name[SHORT_TEXT];
        double value;
    } peers[BENCH_PEERS];
    unsigned peer_count;
    double judged; /* the ratio if there is a peer to hold it against, else the value */
    double at_most, at_least;
};

static struct {
    unsigned count;
    struct result at[MAX_RESULTS];
} * results;
static const char *group;

void results_open(void)
{
    results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    BENCH_REQUIRE(results != MAP_FAILED);
}

void results_begin_group(const char *name)
{
    group = name;
}

static double judged_value(const struct bench_measure *measure)
{
    const struct bench_peer *peers = measure->peers;
    if (!measure->against)
        return peers[0].value;
    for (unsigned i = 0; i < BENCH_PEERS && peers[i].name; i++)
        if (strcmp(peers[i].name, measure->against) == 0)
            return peers[i].value > 0 ? peers[0].value / peers[i].value : NAN;
    bench_fail("%s: no peer is named %s", measure->name, measure->against);
}

void bench_report(const struct bench_measure *measure)
{
    BENCH_REQUIRE(results->count < MAX_RESULTS);
    struct result result = {.judged = judged_value(measure),
                            .at_most = measure->at_most,
                            .at_least = measure->at_least};
    snprintf(result.group, sizeof result.group, "%s", group);
    snprintf(result.name, sizeof result.name, "%s", measure->name);
    snprintf(result.unit, sizeof result.unit, "%s", measure->unit);
    snprintf(result.against, sizeof result.against, "%s", measure->against ? measure->against : "");
    for (unsigned i = 0; i < BENCH_PEERS && measure->peers[i].name; i++) {
        snprintf(result.peers[i].name, sizeof result.peers[i].name, "%s", measure->peers[i].name);
        result.peers[i].value = measure->peers[i].value;
        result.peer_count++;
    }
    results->at[results->count++] = result;
}

static bool has_target(const struct result *result)
{
    return result->at_most != 0 || result->at_least != 0;
}

static bool is_missed(const struct result *result)
{
    return (result->at_most != 0 && result->judged > result->at_most) ||
           (result->at_least != 0 && result->judged < result->at_least);
}

static const char *verdict(const struct result *result)
{
    if (!has_target(result))
        return "none";
    if (!isfinite(result->judged))
        return "unmeasured";
    return is_missed(result) ? "missed" : "met";
}

unsigned results_missed(void)
{
    unsigned missed = 0;
    for (unsigned i = 0; i < results->count; i++)
        missed += is_missed(&results->at[i]);
    return missed;
}

static void print_judgement(const struct result *result)
{
    if (*result->against && isfinite(result->judged))
        printf("  %.2f x %s", result->judged, result->against);
    if (!has_target(result))
        return;
    fputs("  [target", stdout);
    if (result->at_least != 0)
        printf(" >= %g", result->at_least);
    if (result->at_most != 0)
        printf(" <= %g", result->at_most);
    printf(": %s]", verdict(result));
}

void results_print_table(void)
{
    for (const struct result *result = results->at; result < results->at + results->count;
         result++) {
        printf("%s: %s\n", result->group, result->name);
        bool is_count = !strncmp(result->unit, "of ", 3);
        for (unsigned i = 0; i < result->peer_count; i++) {
            double value = result->peers[i].value;
            printf("    %-28s", result->peers[i].name);
            if (isfinite(value))
                printf(" %12.*f %s", is_count ? 0 : fabs(value) < 10 ? 2 : 1, value, result->unit);
            else
                printf(" %12s", "n/a");
            if (i == 0)
                print_judgement(result);
            putchar('\n');
        }
    }
}

static void print_string(const char *text)
{
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\')
            printf("\\u%04x", *at);
        else
            putchar(*at);
    }
    putchar('"');
}

static void print_text_member(const char *key, const char *text)
{
    printf("\"%s\": ", key);
    if (*text)
        print_string(text);
    else
        fputs("null", stdout);
    fputs(", ", stdout);
}

static void print_number_member(const char *key, double number, const char *separator)
{
    print_string(key);
    if (isfinite(number))
        printf(": %.6g%s", number, separator);
    else
        printf(": null%s", separator);
}

void results_print_json(void)
{
    fputs("{\"measures\": [", stdout);
    for (unsigned n = 0; n < results->count; n++) {
        const struct result *result = &results->at[n];
        fputs(n ? ",\n  {" : "\n  {", stdout);
        print_text_member("group", result->group);
        print_text_member("name", result->name);
        print_text_member("unit", result->unit);
        print_text_member("against", result->against);
        print_number_member("ratio", *result->against ? result->judged : NAN, ", ");
        print_number_member("at_least", result->at_least != 0 ? result->at_least : NAN, ", ");
        print_number_member("at_most", result->at_most != 0 ? result->at_most : NAN, ", ");
        print_text_member("verdict", verdict(result));
        fputs("\"values\": {", stdout);
        for (unsigned i = 0; i < result->peer_count; i++)
            print_number_member(result->peers[i].name, result->peers[i].value,
                                i + 1 < result->peer_count ? ", " : "");
        fputs("}}", stdout);
    }
    printf("\n], \"missed\": %u}\n", results_missed());
}

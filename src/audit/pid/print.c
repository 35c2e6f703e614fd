/* The text form of a `pid` report. Entries that tell the same story share a row. */
#include "audit/pid/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/coverage.h"
#include "audit/output/files.h"
#include "audit/output/report.h"
#include "audit/output/table.h"
#include "audit/output/text.h"
#include "audit/pid/compare.h"

enum { NAMED_OBJECTS = 1, NAMED_RELRO_OBJECTS = 4 };

static char *target_text(const json_t *entry)
{
    const json_t *target = json_object_get(entry, "target");
    const char *object = file_name(text_of(target, "object")),
               *interposer = text_of(entry, "hooker");
    const char *symbol = text_of(target, "symbol"), *mapping = text_of(target, "mapping");
    if (!target)
        return *text_of(entry, "finding") ? format_string("no jump: %s", text_of(entry, "bytes"))
                                          : copy_string("");
    if (!*object)
        return format_string("%s (%s)", text_of(target, "address"),
                             *mapping ? mapping : "unmapped");
    bool is_known = *interposer && strcmp(interposer, object) != 0;
    return format_string("%s%s%s%s%s", is_known ? interposer : "", is_known ? ": " : "", object,
                         *symbol ? " " : "+", *symbol ? symbol : text_of(target, "offset"));
}

/* Whether only reltap's own hook lies between the caller and the function. */
static bool is_routine(const json_t *entry)
{
    char *chain = text_join(json_object_get(entry, "chain"), " > ");
    bool routine = !strcmp(chain, "reltap") && !*text_of(entry, "finding");
    free(chain);
    return routine;
}

static char *route_text(const json_t *entry)
{
    if (is_routine(entry))
        return copy_string("reltap");
    char *chain = text_join(json_object_get(entry, "chain"), " > "), *target = target_text(entry);
    char *route = format_string("%s%s%s", chain, *chain && *target ? " > " : "", target);
    free(chain);
    free(target);
    return route;
}

static char *patch_story(const json_t *entry)
{
    bool is_slot = !strcmp(text_of(entry, "kind"), "slot");
    if (!is_slot && strcmp(text_of(entry, "kind"), "code") != 0)
        return NULL;
    char *route = route_text(entry);
    char *story = format_string("%s\n%d\n%s\n%s", is_routine(entry) ? "" : text_of(entry, "symbol"),
                                is_slot, text_of(entry, "state"), route);
    free(route);
    return story;
}

static char *relro_story(const json_t *entry)
{
    if (strcmp(text_of(entry, "kind"), "relro") != 0)
        return NULL;
    return format_string("%s\n%s", text_of(entry, "permissions"), text_of(entry, "hooker"));
}

static char *conflict_story(const json_t *entry)
{
    if (strcmp(text_of(entry, "kind"), "conflict") != 0)
        return NULL;
    char *interposers = text_join(json_object_get(entry, "hookers"), "\t");
    char *deaf = text_join(json_object_get(entry, "deaf"), "\t");
    char *story = format_string("%s\n%s", interposers, deaf);
    free(interposers);
    free(deaf);
    return story;
}

/* The story of an entry that is told by its object and its state alone. */
static char *object_story(const json_t *entry, const char *kind)
{
    if (strcmp(text_of(entry, "kind"), kind) != 0)
        return NULL;
    return format_string("%s\n%s", text_of(entry, "object"), text_of(entry, "state"));
}

static char *library_story(const json_t *entry)
{
    return object_story(entry, "library");
}

static char *cache_story(const json_t *entry)
{
    return object_story(entry, "cache");
}

static char *inline_story(const json_t *entry)
{
    return object_story(entry, "inline");
}

static enum style style_of(const json_t *entry)
{
    return *text_of(entry, "finding") ? STYLE_BAD : STYLE_PLAIN;
}

static void add_joined(struct table *table, enum style style, const json_t *strings)
{
    char *text = text_join(strings, ", ");
    table_add(table, style, text);
    free(text);
}

static void add_state(struct table *table, const json_t *entry)
{
    const char *change = text_of(entry, "change");
    table_addf(table, style_of(entry), "%s%s%s", change, *change ? ": " : "",
               text_of(entry, "state"));
}

/* The distinct values of a member, without their folders. */
static void add_members(struct table *table, const json_t *group, const char *key, size_t most)
{
    json_t *names = json_array(), *seen = json_object();
    for (size_t i = 0; i < json_array_size(group); i++) {
        const char *name = text_of(json_array_get(group, i), key);
        if (!json_object_get(seen, name) && json_object_size(seen) < most)
            json_array_append_new(names, json_string(file_name(name)));
        json_object_set_new(seen, name, json_true());
    }
    if (json_object_size(seen) > most)
        json_array_append_new(names, json_sprintf("%zu more", json_object_size(seen) - most));
    add_joined(table, STYLE_PLAIN, names);
    json_decref(names);
    json_decref(seen);
}

static void add_patch_row(struct table *table, const json_t *group)
{
    const json_t *entry = json_array_get(group, 0);
    add_members(table, group, "symbol", SIZE_MAX);
    if (json_array_size(group) == 1)
        table_addf(table, STYLE_PLAIN, "%s %s", text_of(entry, "kind"), text_of(entry, "offset"));
    else
        table_addf(table, STYLE_PLAIN, "%zu %s", json_array_size(group),
                   strcmp(text_of(entry, "kind"), "slot") ? "in code" : "slots");
    add_members(table, group, "object", NAMED_OBJECTS);
    add_state(table, entry);
    char *route = route_text(entry);
    table_add(table, STYLE_PLAIN, route);
    free(route);
}

static void add_relro_row(struct table *table, const json_t *group)
{
    const json_t *entry = json_array_get(group, 0);
    add_members(table, group, "object", NAMED_RELRO_OBJECTS);
    add_state(table, entry);
    table_add(table, STYLE_PLAIN, text_of(entry, "permissions"));
    table_add(table, STYLE_PLAIN, text_of(entry, "hooker"));
}

static void add_conflict_row(struct table *table, const json_t *group)
{
    const json_t *entry = json_array_get(group, 0);
    add_members(table, group, "symbol", SIZE_MAX);
    add_joined(table, STYLE_PLAIN, json_object_get(entry, "hookers"));
    add_state(table, entry);
    add_joined(table, style_of(entry), json_object_get(entry, "deaf"));
    const char *other = text_of(entry, "other_cure");
    table_addf(table, STYLE_PLAIN, "%s%s%s", text_of(entry, "cure"), *other ? ", or " : "", other);
}

static void add_library_row(struct table *table, const json_t *group)
{
    table_add(table, STYLE_PLAIN, text_of(json_array_get(group, 0), "object"));
    add_state(table, json_array_get(group, 0));
}

static void add_inline_row(struct table *table, const json_t *group)
{
    const json_t *entry = json_array_get(group, 0);
    table_add(table, STYLE_PLAIN, file_name(text_of(entry, "object")));
    add_members(table, group, "symbol", SIZE_MAX);
    add_state(table, entry);
    table_add(table, STYLE_PLAIN, text_of(entry, "cure"));
}

/* `cache` is an entry, or a row of the summary. */
static void add_feed(struct table *table, const json_t *cache)
{
    const char *name = text_of(cache, "cache"), *source = text_of(cache, "source");
    const char *through = text_of(cache, "through"), *finding = text_of(cache, "finding");
    if (!*source && !strcmp(text_of(cache, "state"), "no-source"))
        source = "nobody";
    table_add(table, STYLE_PLAIN, name);
    add_state(table, cache);
    table_addf(table, STYLE_PLAIN, "%s%s%s%s", strcmp(source, name) ? source : "its own hooks",
               *through ? ", through " : "", through,
               json_is_true(json_object_get(cache, "told")) ? ", told by reltap" : "");
    table_addf(table, style_of(cache), "%s%s%s", finding, *finding ? "; try " : "",
               *finding ? text_of(cache, "cure") : "");
}

static void add_cache_row(struct table *table, const json_t *group)
{
    add_feed(table, json_array_get(group, 0));
}

static void print_job_caches(const json_t *summary)
{
    struct table table = table_begin("PROCESSES\tCACHE\tSTATE\tFED BY\tFINDING");
    EACH_IN (row, summary, "caches") {
        table_addf(&table, STYLE_PLAIN, "%zu", count_of(row, "pids"));
        add_feed(&table, row);
    }
    table_end(&table);
}

struct section {
    const char *headings;
    char *(*story_of)(const json_t *entry); /* NULL for an entry of another section */
    void (*add_row)(struct table *table, const json_t *group);
};

static void print_section(const json_t *process, const struct section *section, bool fold)
{
    json_t *groups = json_object(), *group;
    EACH_IN (entry, process, "entries") {
        char *story = section->story_of(entry);
        if (!story)
            continue;
        char *key = format_string("%s\n%s\n%zu", story, text_of(entry, "change"),
                                  fold ? 0 : json_object_size(groups));
        if (!json_object_get(groups, key))
            json_object_set_new(groups, key, json_array());
        json_array_append(json_object_get(groups, key), entry);
        free(key);
        free(story);
    }
    struct table table = table_begin(section->headings);
    const char *key;
    for (int findings = 1; findings >= 0; findings--)
        json_object_foreach (groups, key, group)
            if ((style_of(json_array_get(group, 0)) == STYLE_BAD) == findings)
                section->add_row(&table, group);
    table_end(&table);
    json_decref(groups);
}

static void print_reltap_tables(const json_t *copy)
{
    struct table table = table_begin("SUBSCRIBER\tEVENTS\tWATCHES");
    EACH_IN (subscription, copy, "subscriptions") {
        table_add(&table, STYLE_PLAIN, text_of(subscription, "owner"));
        add_joined(&table, STYLE_PLAIN, json_object_get(subscription, "events"));
        table_addf(&table, STYLE_PLAIN, "%lld", number_of(subscription, "watches"));
    }
    table_end(&table);
    table = table_begin("PLUGIN\tSTATE\tDETAIL");
    EACH_IN (plugin, copy, "plugins") {
        const char *state = text_of(plugin, "state");
        table_add(&table, STYLE_PLAIN, text_of(plugin, "name"));
        table_add(&table, strcmp(state, "declined") ? STYLE_PLAIN : STYLE_WARNING, state);
        table_add(&table, STYLE_PLAIN, text_of(plugin, "detail"));
    }
    table_end(&table);
    table = table_begin("THREAD\tINSIDE A CALLBACK OF\tDEPTH");
    EACH_IN (call, copy, "in_callback") {
        table_addf(&table, STYLE_WARNING, "%lld", number_of(call, "thread"));
        table_add(&table, STYLE_PLAIN, text_of(call, "owner"));
        table_addf(&table, STYLE_PLAIN, "%lld", number_of(call, "depth"));
    }
    table_end(&table);
}

static void print_reltap(const json_t *copy)
{
    const json_t *coverage = json_object_get(copy, "coverage");
    char *text = count_of(coverage, "sources")
                     ? coverage_text(coverage)
                     : copy_string("no source is running, or none was tested");
    putchar('\n');
    print_wrapped(STYLE_PLAIN, 2, "reltap: %s", text_of(copy, "library"));
    print_wrapped(STYLE_PLAIN, 2, "coverage: %s", text);
    free(text);
    if (*text_of(coverage, "reason"))
        print_wrapped(STYLE_WARNING, 2, "reason: %s", text_of(coverage, "reason"));
    const char *name;
    json_t *value, *counters = json_array();
    json_object_foreach (json_object_get(copy, "counters"), name, value)
        json_array_append_new(counters,
                              json_sprintf("%s %lld", name, (long long)json_integer_value(value)));
    text = text_join(counters, ", ");
    print_wrapped(STYLE_PLAIN, 2, "counters: %s", text);
    free(text);
    json_decref(counters);
    print_reltap_tables(copy);
}

static void print_process(const json_t *process, bool fold)
{
    static const struct section sections[] = {
        {"CACHE\tSTATE\tFED BY\tFINDING", cache_story, add_cache_row},
        {"FUNCTIONS\tINTERPOSERS\tSTATE\tDEAF\tCURE", conflict_story, add_conflict_row},
        {"SYMBOL\tPLACE\tIN\tSTATE\tLEADS TO", patch_story, add_patch_row},
        {"RELRO OF\tSTATE\tPERMISSIONS\tSLOTS PATCHED BY", relro_story, add_relro_row},
        {"OWN SYSTEM CALLS IN\tRELEASES BY\tSTATE\tHEARD WITH", inline_story, add_inline_row},
        {"LIBRARY\tLOADED AS", library_story, add_library_row},
    };
    json_t *numbers = json_array();
    EACH_IN (pid, process, "pids")
        json_array_append_new(numbers, json_sprintf("%lld", (long long)json_integer_value(pid)));
    char *pids = text_join(numbers, " ");
    size_t objects = (size_t)number_of(process, "objects"), findings = count_findings(process);
    putchar('\n');
    print_wrapped(STYLE_HEADING, 0, "pid%s %s %s: %zu finding%s", plural(json_array_size(numbers)),
                  pids, text_of(process, "program"), findings, plural(findings));
    printf("  %zu object%s, %lld slots, code of %zu compared\n", objects, plural(objects),
           number_of(process, "slots"), count_of(process, "code_compared"));
    free(pids);
    json_decref(numbers);
    EACH_IN (note, process, "notes")
        print_wrapped(STYLE_WARNING, 2, "note: %s", json_string_value(note));
    for (size_t i = 0; i < COUNT(sections); i++)
        print_section(process, &sections[i], fold);
    EACH_IN (copy, process, "reltap")
        print_reltap(copy);
}

void print_pid_report(const json_t *report)
{
    const json_t *summary = json_object_get(report, "summary");
    long long processes = number_of(summary, "processes");
    printf("%lld process%s", processes, processes == 1 ? "" : "es");
    if (*text_of(report, "baseline"))
        printf(", against %s", text_of(report, "baseline"));
    print_outcome(report);
    if (processes > 1 && !*text_of(report, "baseline"))
        print_job_caches(summary);
    EACH_IN (process, report, "processes")
        print_process(process, !json_is_true(json_object_get(report, "all")));
}

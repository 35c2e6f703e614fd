#include "audit/pid/compare.h"

#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"
#include "audit/output/text.h"
#include "base/parse.h"

typedef bool entry_test(const json_t *entry);
typedef char *entry_key(const json_t *entry);

static bool is_finding(const json_t *entry)
{
    return *text_of(entry, "finding");
}

static bool is_touched(const json_t *entry)
{
    const char *state = text_of(entry, "state");
    return strcmp(state, "expected") != 0 && strcmp(state, "lazy") != 0 &&
           strcmp(state, "variable") != 0;
}

/* No escaped text has a newline. */
static char *place_of(const json_t *entry)
{
    return format_string("%s\n%s\n%lld\n%s\n%s", text_of(entry, "kind"), text_of(entry, "object"),
                         number_of(entry, "namespace"), text_of(entry, "offset"),
                         *text_of(entry, "object") ? "" : text_of(entry, "symbol"));
}

/* What makes two entries the same. An old report must have each of these members, in every kind of
 * entry that it has. */
static char *identity_of(const json_t *entry)
{
    const json_t *target = json_object_get(entry, "target");
    char *parts[] = {place_of(entry), text_join(json_object_get(entry, "chain"), "\t"),
                     text_join(json_object_get(entry, "hookers"), "\t"),
                     text_join(json_object_get(entry, "deaf"), "\t")};
    char *identity = format_string("%s\n%s\n%s\n%s\n%s\n%s\n%s\n%s", parts[0], parts[1], parts[2],
                                   parts[3], text_of(entry, "state"), text_of(target, "object"),
                                   text_of(target, "offset"), text_of(entry, "source"));
    for (size_t i = 0; i < COUNT(parts); i++)
        free(parts[i]);
    return identity;
}

static json_t *set_of(const json_t *process, entry_test *test, entry_key *key_of)
{
    json_t *set = json_object();
    EACH_IN (entry, process, "entries") {
        if (!test(entry))
            continue;
        char *key = key_of(entry);
        json_object_set_new_nocheck(set, key, json_true());
        free(key);
    }
    return set;
}

static bool set_has(const json_t *set, const json_t *entry, entry_key *key_of)
{
    char *key = key_of(entry);
    bool has = json_object_get(set, key) != NULL;
    free(key);
    return has;
}

static bool same_entries(const json_t *one, const json_t *other, entry_test *test)
{
    json_t *first = set_of(one, test, identity_of), *second = set_of(other, test, identity_of);
    bool same = json_equal(first, second);
    json_decref(first);
    json_decref(second);
    return same;
}

size_t count_findings(const json_t *process)
{
    size_t count = 0;
    EACH_IN (entry, process, "entries")
        count += is_finding(entry);
    return count;
}

bool same_findings(const json_t *one, const json_t *other)
{
    return same_entries(one, other, is_finding);
}

void keep_shared_findings(json_t *process, const json_t *other)
{
    json_t *shared = set_of(other, is_finding, identity_of), *kept = json_array();
    EACH_IN (entry, process, "entries")
        if (!is_finding(entry) || set_has(shared, entry, identity_of))
            json_array_append(kept, entry);
    if (json_array_size(kept) < count_of(process, "entries"))
        json_array_append_new(
            json_object_get(process, "notes"),
            json_string("it kept changing; findings that came and went are left out"));
    json_object_set_new(process, "entries", kept);
    json_decref(shared);
}

static bool same_member(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static bool same_plugins(const json_t *one, const json_t *other)
{
    bool same = count_of(one, "plugins") == count_of(other, "plugins");
    for (size_t i = 0; i < count_of(one, "plugins"); i++) {
        const json_t *first = json_array_get(json_object_get(one, "plugins"), i);
        const json_t *second = json_array_get(json_object_get(other, "plugins"), i);
        same = same && same_member(first, second, "name") && same_member(first, second, "state");
    }
    return same;
}

static bool same_reltap(const json_t *one, const json_t *other)
{
    bool same = count_of(one, "reltap") == count_of(other, "reltap");
    for (size_t i = 0; i < count_of(one, "reltap"); i++) {
        const json_t *first = json_array_get(json_object_get(one, "reltap"), i);
        const json_t *second = json_array_get(json_object_get(other, "reltap"), i);
        same = same && same_member(first, second, "coverage") && same_plugins(first, second) &&
               same_member(first, second, "in_callback");
    }
    return same;
}

bool are_alike(const json_t *one, const json_t *other)
{
    return same_member(one, other, "program") && same_member(one, other, "objects") &&
           same_member(one, other, "notes") && same_reltap(one, other) &&
           same_entries(one, other, is_touched);
}

/* A patch has not gone just because nobody looked for it this time. */
static bool was_looked_for(const json_t *process, const json_t *entry)
{
    EACH_IN (object, process, "code_compared")
        if (json_equal(object, json_object_get(entry, "object")))
            return true;
    return strcmp(text_of(entry, "kind"), "code") != 0 &&
           strcmp(text_of(entry, "kind"), "inline") != 0;
}

static bool mentions(const json_t *process, const json_t *path)
{
    EACH_IN (entry, process, "entries")
        if (json_equal(path, json_object_get(entry, "object")) ||
            json_equal(path, json_object_get(json_object_get(entry, "target"), "object")))
            return true;
    return false;
}

/* Release 1.0 wrote no entries for libraries, caches or inline calls, and no "looked_for". Against
 * its reports such an entry is a change only if it is a finding. A library is no change either if
 * the report is of this very process, or names the library. */
static bool predates(const json_t *earlier, const json_t *process, const json_t *entry)
{
    const char *kind = text_of(entry, "kind");
    if (!earlier || json_object_get(earlier, "looked_for") ||
        parse_choice(kind, "library|cache|inline") < 0)
        return false;
    return !is_finding(entry) ||
           (!strcmp(kind, "library") &&
            (has_pid_of(earlier, process) || mentions(earlier, json_object_get(entry, "object"))));
}

bool has_pid_of(const json_t *earlier, const json_t *process)
{
    EACH_IN (pid, earlier, "pids")
        if (json_equal(pid, json_array_get(json_object_get(process, "pids"), 0)))
            return true;
    return false;
}

void keep_changes(json_t *process, const json_t *earlier)
{
    json_t *before = set_of(earlier, is_touched, identity_of);
    json_t *places = set_of(process, is_touched, place_of), *changes = json_array();
    EACH_IN (entry, process, "entries") {
        if (is_touched(entry) &&
            (set_has(before, entry, identity_of) || predates(earlier, process, entry)))
            continue;
        if (is_touched(entry))
            json_object_set_new(entry, "change", json_string("new"));
        json_array_append(changes, entry);
    }
    EACH_IN (entry, earlier, "entries") {
        if (!is_touched(entry) || set_has(places, entry, place_of) ||
            !was_looked_for(process, entry))
            continue;
        json_t *gone = json_deep_copy(entry);
        json_object_set_new(gone, "change", json_string("gone"));
        json_object_set_new(gone, "finding", json_null());
        json_array_append_new(changes, gone);
    }
    json_object_set_new(process, "entries", changes);
    if (same_reltap(process, earlier))
        json_object_set_new(process, "reltap", json_array());
    json_decref(before);
    json_decref(places);
}

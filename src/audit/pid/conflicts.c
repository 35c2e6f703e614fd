/* Functions with two interposers: which of them no longer hears the calls, and what to set. */
#include <stdlib.h>
#include <string.h>

#include "audit/elf/functions.h"
#include "audit/output/text.h"
#include "audit/pid/entry.h"
#include "audit/pid/interposers.h"

/* One interposer's hold on one function. With neither code nor slots it has been displaced. */
struct party {
    const struct object *object; /* NULL for reltap */
    bool holds_code;
    size_t slots;
    size_t slots_past_reltap; /* those whose calls reltap does not see first */
};
typedef ARRAY(struct party) party_list;

static const char *name_of(const struct party *party)
{
    return party->object ? interposer_name(party->object) : "reltap";
}

static struct party *party_for(party_list *parties, const struct object *object)
{
    EACH (party, *parties)
        if (party->object == object)
            return party;
    struct party *party = APPEND(*parties);
    party->object = object;
    return party;
}

static party_list parties_on(struct scan *scan, const char *function)
{
    party_list parties = {0};
    EACH (hook, scan->hooks) {
        if (strcmp(function_family(hook->function), function) != 0)
            continue;
        struct party *party = party_for(&parties, hook->interposer);
        party->holds_code |= hook->in_code;
        party->slots += !hook->in_code;
        party->slots_past_reltap += !hook->in_code && !hook->behind_reltap;
    }
    EACH (route, scan->patches.routes)
        if (json_array_size(route->owners) && !strcmp(function_family(route->symbol), function))
            party_for(&parties, NULL);
    EACH (object, scan->loaded.objects) {
        const struct interposer *known = interposer_of(object);
        if (known && known->believes_hooked(scan, object, function))
            party_for(&parties, object);
    }
    return parties;
}

/* A code patch finishes the call itself, by `syscall` or by an instruction of its own. */
static bool reltap_follows(const struct scan *scan, const struct object *interposer,
                           const char *function)
{
    const struct system_call *call = interposer->image.cpu->system_calls;
    while (call->name && strcmp(call->name, function) != 0)
        call++;
    EACH (hook, scan->hooks)
        if (!hook->interposer && hook->place == interposer &&
            !strcmp(hook->function, hook->in_code ? function : "syscall"))
            return true;
    return !call->name;
}

/* Whether `interposer` keeps calls from `party`. */
static bool deafens(const struct scan *scan, const struct party *interposer,
                    const struct party *party, const char *function)
{
    if (interposer == party)
        return false;
    if (party->object && !party->holds_code && !party->slots)
        return true;
    if (!interposer->object) /* reltap passes every call on */
        return false;
    if (!party->object && interposer->holds_code)
        return !reltap_follows(scan, interposer->object, function);
    /* A slot's hook ends by calling the function, so whoever holds the code hears it. */
    if (party->holds_code)
        return false;
    return party->object ? interposer->slots > 0 : interposer->slots_past_reltap > 0;
}

static bool is_deaf(struct scan *scan, const party_list *parties, const struct party *party,
                    const char *function)
{
    const struct interposer *known = party->object ? interposer_of(party->object) : NULL;
    if ((known && known->is_fed && known->is_fed(scan)) ||
        (party->object && is_told(scan, party->object)))
        return false;
    EACH (interposer, *parties)
        if (deafens(scan, interposer, party, function))
            return true;
    return false;
}

/* One known interposer must step back. */
static const char *setting_for(const party_list *parties)
{
    const struct interposer *first = NULL;
    EACH (party, *parties) {
        const struct interposer *known = party->object ? interposer_of(party->object) : NULL;
        if (known && (!first || known < first))
            first = known;
    }
    return first ? first->setting : NULL;
}

static void note_conflict(struct scan *scan, const party_list *parties, const char *function)
{
    json_t *interposers = json_array(), *deaf = json_array();
    EACH (party, *parties) {
        json_array_append_new(interposers, text_json(name_of(party)));
        if (is_deaf(scan, parties, party, function))
            json_array_append_new(deaf, text_json(name_of(party)));
    }
    json_t *entry = entry_add(scan, "conflict", NULL, 0, function);
    bool harmful = json_array_size(deaf) > 0;
    entry_judge(entry, harmful ? "deaf" : "shared", harmful ? FINDING_DEAF : FINDING_SHARED);
    json_object_set_new(entry, "hookers", interposers);
    json_object_set_new(entry, "deaf", deaf);
    /* The mpi plugin tells a deaf interposer, at no loss to any of them. */
    const char *setting = harmful ? setting_for(parties) : NULL;
    bool can_tell = harmful && !plugin_named(scan, "mpi") &&
                    strcmp(json_string_value(json_array_get(deaf, 0)), "reltap") != 0;
    json_object_set_new(entry, "cure", text_json(can_tell ? "patch-audit run --mpi" : setting));
    json_object_set_new(entry, "other_cure", text_json(can_tell ? setting : NULL));
}

void check_conflicts(struct scan *scan)
{
    json_t *done = json_object();
    EACH (hook, scan->hooks) {
        const char *function = function_family(hook->function);
        if (!*function || json_object_get(done, function))
            continue;
        json_object_set_new_nocheck(done, function, json_true());
        party_list parties = parties_on(scan, function);
        if (parties.count > 1)
            note_conflict(scan, &parties, function);
        free(parties.items);
    }
    json_decref(done);
}

#include "ledger.h"

#include "base/hash.h"

#include <string.h>

void stack_capture(struct stack *stack, const struct services *services, const void *caller)
{
    uint32_t depth =
        services->stacks->capture(services->unwinder, caller, stack->frames, MAX_DEPTH);
    uint64_t hash = 0; /* a sum, so that no multiplication waits for another */
    for (uint32_t i = 0; i < depth; i++)
        hash += hash_word(i * 0xd1342543de82ef95U, (uintptr_t)stack->frames[i]);
    stack->depth = depth;
    stack->hash = hash | 1;
}

void ledger_abandon(void *hold)
{
    struct ledger *ledger = ((struct hold *)hold)->ledger;
    if (CAS(ledger->lock, &(struct hold *){hold}, NULL))
        STORE(ledger->incomplete, true, RELAXED);
}

/* The lock is held for a few dozen nanoseconds, unless its holder has been preempted. A wait in
 * vain ends the hold's guard. */
static bool wait_for(struct hold *hold, unsigned milliseconds)
{
    enum { SPINS = 200, STEPS_UNDER_A_MILLISECOND = 500 };
    struct ledger *ledger = hold->ledger;
    for (unsigned steps = 0;
         !LOAD(ledger->stuck, RELAXED) && steps < STEPS_UNDER_A_MILLISECOND + milliseconds;
         sys_pause(&steps))
        for (int i = 0; i < SPINS; i++)
            if (!LOAD(ledger->lock, RELAXED) && CAS(ledger->lock, &(struct hold *){NULL}, hold))
                return true;
    jump_guard_pop(&hold->guard, false);
    return false;
}

bool ledger_wait(struct hold *hold)
{
    enum { PATIENCE = 5000 };
    if (wait_for(hold, PATIENCE))
        return true;
    STORE(hold->ledger->stuck, true, RELAXED);
    STORE(hold->ledger->incomplete, true, RELAXED);
    return false;
}

static const reltap_module *find_module(struct ledger *ledger, const struct services *services,
                                        const char *address, uintptr_t *bias)
{
    reltap_object object = {.size = sizeof object};
    if (services->events->find_object(address, &object) < 0)
        return NULL;
    *bias = object.bias;
    struct entry *entry =
        table_enter(&ledger->loaded, &services->memory, (uintptr_t)object.address);
    if (entry && !entry->value)
        entry->value = (void *)services->modules->find(services->unwinder, address);
    return entry ? entry->value : NULL;
}

static const struct place *find_place(struct ledger *ledger, const struct services *services,
                                      const char *address)
{
    struct place found = {.next = ledger->places, .address = (uintptr_t)address};
    found.module = find_module(ledger, services, address - 1, &found.bias);
    /* A library that is loaded again, wherever that is, has the places that it had. */
    uint64_t offset = found.address - found.bias;
    uint64_t key = hash_word(hash_word(0, offset), (uintptr_t)found.module) | 1;
    struct entry *entry = table_enter(&ledger->known, &services->memory, key);
    if (entry && !entry->value && (entry->value = allocate(&services->memory, sizeof found))) {
        found.number = found.next ? found.next->number + 1 : 1;
        found.function = services->modules->function_name(found.module, offset - 1);
        *(struct place *)entry->value = found;
        STORE(ledger->places, entry->value, RELEASE);
    }
    return entry ? entry->value : NULL;
}

/* A `new` that is heard as the malloc beneath it is put down to its caller all the same. */
static bool is_in_new(const struct place *place)
{
    return place->function &&
           (strncmp(place->function, "_Znwm", 5) == 0 || strncmp(place->function, "_Znam", 5) == 0);
}

__attribute__((noinline)) static struct site *
find_site(struct ledger *ledger, const struct services *services, const struct stack *stack)
{
    struct site *site = allocate(&services->memory, sizeof *site + stack->depth * sizeof(void *));
    if (!site)
        return NULL;
    uint64_t key = 1;
    for (uint32_t i = 0; i < stack->depth; i++) {
        const struct place *place = find_place(ledger, services, stack->frames[i]);
        if (place && (site->depth || i + 1 == stack->depth || !is_in_new(place)))
            key = hash_word(key, (uintptr_t)(site->places[site->depth++] = place));
    }
    struct entry *entry = table_enter(&ledger->known, &services->memory, key | 1);
    if (!entry || entry->value) {
        deallocate(&services->memory, site);
        return entry ? entry->value : NULL;
    }
    site->next = ledger->sites;
    STORE(ledger->site_count, ledger->site_count + 1, RELAXED);
    STORE(ledger->sites, site, RELEASE);
    return entry->value = site;
}

struct site *ledger_site(struct ledger *ledger, const struct services *services,
                         const struct stack *stack)
{
    struct entry *entry = table_enter(&ledger->recent, &services->memory, stack->hash);
    if (entry && (!entry->value || entry->number != ledger->unloads)) {
        uint64_t mask = sys_block_signals();
        entry->value = find_site(ledger, services, stack);
        entry->number = ledger->unloads;
        sys_mask_signals(mask);
    }
    if (entry && entry->value)
        return entry->value;
    STORE(ledger->incomplete, true, RELAXED);
    return NULL;
}

/* Other code may come to its addresses. */
void ledger_note_unload(struct ledger *ledger, const void *object)
{
    ledger->unloads += table_take(&ledger->loaded, (uintptr_t)object).key != 0;
}

static struct amount add_rounded(struct amount *total, struct amount amount)
{
    amount.blocks = (amount.blocks + ONE_BLOCK / 2) / ONE_BLOCK;
    total->blocks += amount.blocks;
    total->bytes += amount.bytes;
    return amount;
}

/* The lock's holder may be the very thread that a signal has brought here. */
RACY struct snapshot ledger_snapshot(struct ledger *ledger, const struct memory *memory)
{
    enum { PATIENCE = 200 };
    struct hold hold = {.ledger = ledger};
    jump_guard_push(&hold.guard, ledger_abandon, &hold);
    bool locked = wait_for(&hold, PATIENCE);
    const struct site *site = LOAD(ledger->sites, ACQUIRE);
    struct snapshot snapshot = {.places = LOAD(ledger->places, ACQUIRE)};
    snapshot.rows = allocate(memory, LOAD(ledger->site_count, RELAXED) * sizeof *snapshot.rows);
    for (struct row *total = &snapshot.total; site; site = site->next) {
        bool has_changed = site->peak_number == ledger->peak_number;
        struct row row = {site, add_rounded(&total->allocated, site->allocated),
                          add_rounded(&total->live, site->live),
                          add_rounded(&total->at_peak, has_changed ? site->at_peak : site->live)};
        if (snapshot.rows)
            snapshot.rows[snapshot.count++] = row;
    }
    if (locked)
        ledger_unlock(&hold);
    return snapshot;
}

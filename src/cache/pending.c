#include "cache/pending.h"

void pending_post_note(struct pending *pending, unsigned notes)
{
    pending->notes |= notes;
    pending->posted++;
}

void pending_post_span(struct pending *pending, struct span span)
{
    for (size_t word = 0; word < PENDING_WORDS; word++) {
        uint64_t claimed = pending->claimed[word];
        while (claimed != UINT64_MAX) {
            unsigned slot = __builtin_ctzll(~claimed);
            uint64_t bit = UINT64_C(1) << slot;
            if (!atomic_compare_exchange_weak(&pending->claimed[word], &claimed, claimed | bit))
                continue;
            pending->slots[64 * word + slot] = span;
            pending->ready[word] |= bit;
            pending->posted++;
            return;
        }
    }
    pending_post_note(pending, PENDING_OVERFLOW);
}

void pending_reset(struct pending *pending)
{
    for (size_t word = 0; word < PENDING_WORDS; word++) {
        pending->ready[word] = 0;
        pending->claimed[word] = 0;
    }
}

unsigned pending_take_notes(struct pending *pending)
{
    return atomic_exchange(&pending->notes, 0);
}

void pending_take_spans(struct pending *pending, void (*act)(void *, struct span), void *argument)
{
    for (size_t word = 0; word < PENDING_WORDS; word++) {
        uint64_t ready = pending->ready[word];
        if (!ready)
            continue;
        for (uint64_t rest = ready; rest; rest &= rest - 1)
            act(argument, pending->slots[64 * word + __builtin_ctzll(rest)]);
        pending->ready[word] &= ~ready;
        pending->claimed[word] &= ~ready;
    }
}

void pending_finish(struct pending *pending, uint64_t count)
{
    pending->posted -= count;
}

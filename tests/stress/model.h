/* The model: which watched pages are meant to go away, held against what is heard. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "harness/listener.h"

enum { MAX_CLAIMS = 4, CLAIM_PAGES = 16 };

/* Watched pages that belong to one thread. Bit n of a mask is page n. The owner clears `base`,
 * advances `generation`, fills in the rest and sets `base` last, so a callback that reads one
 * generation before and after has read one claim. */
struct claim {
    char *_Atomic base;
    atomic_uint generation, pages, doomed, heard;
    bool partial;
};

extern struct claim claims[MAX_CLAIMS];

void model_start(void);
void model_in_child(void);
bool model_covers(uint32_t way);

void claim_pages(struct claim *claim, char *base, unsigned pages);

/* Pages [first, first + count) are about to be released. It is an error to hear, exactly and in
 * time, of any others. */
void doom(struct claim *claim, unsigned first, unsigned count);

/* Ends the claim. If that reltap_way is covered, every doomed page must have been heard of. */
void settle(struct claim *claim, uint32_t way, const char *how);

#endif

/* A source is a way of learning about releases. Each is one row of the table `sources`. */
#ifndef MONITOR_SOURCES_SOURCE_H
#define MONITOR_SOURCES_SOURCE_H

#include "base/ranges.h"

#include <reltap/coverage.h>

/* What subscribers want, and what the process is like. All zero, it stops every source. */
struct demand {
    unsigned sources;     /* that subscribers to releases or maps asked for, and SOURCES_AUTO */
    unsigned watchers;    /* the same, for those that watch ranges */
    unsigned heard;       /* the reltap_way bits that need no fallback */
    bool caches;          /* someone may cache by address, so every object is to be searched */
    const char *evidence; /* as evidence_find gives it */
    bool valgrind;        /* which runs its own translation of the code, and knows no userfaultfd */
};

struct source {
    const char *name;
    unsigned bit;  /* a reltap_source, or 0 if it cannot be asked for */
    bool fallback; /* it serves only watched ranges, and starts once the others have been tried */
    bool late;     /* it hears a release only afterwards */

    /* ---- These need patcher_run ---- */

    /* Starts or stops it, as the demand requires. Hooks take effect at the next patcher_commit. A
     * denial is no error, since `hears` tells of it. */
    int (*set)(const struct demand *demand);
    /* The reltap_way bits that it hears now. *why_not says what it lacks, if anything. */
    unsigned (*hears)(const char **why_not);
    /* Really releases scratch memory, as selftest.h describes. What goes unheard is left out of
     * `hears` from then on. */
    void (*test)(void);

    /* ---- These may be NULL, and use no lock of the patcher's ---- */

    /* Under the watch lock, for each reltap_watch. Returns false if it cannot take the range. */
    bool (*watch)(struct range *watch);
    /* Under the watch lock, with a copy of a watch that has just ended. */
    void (*unwatch)(const struct range *watch);
    /* Returns once every release made before the call has been delivered. */
    void (*sync)(void);
    /* In a forked child: the first as soon as the fork is noticed, and the second whenever the
     * child calls the library. */
    void (*after_fork)(void);
    void (*wake)(void);
};

enum { SOURCES = 4 };
INTERNAL const struct source *const sources[SOURCES];
INTERNAL const struct source reloc_source, site_source, kernel_source, freed_source;

/* Calls one of the members that take nothing, in each source that has it. */
#define EACH_SOURCE(member)                    \
    for (size_t row = 0; row < SOURCES; row++) \
        if (sources[row]->member)              \
    sources[row]->member()

/* Makes `site` forget that it failed its self-test, now that libc's code has been restored. */
void site_trust_again(void);

/* For *why_not, where nothing is wrong. */
INTERNAL const char source_not_asked_for[];

#endif

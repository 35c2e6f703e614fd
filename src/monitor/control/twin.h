/* Noticing that shared pages have been cut, whoever cut them.
 *
 * A twin is a second mapping of the same pages that is filled once and never touched again. The
 * kernel takes a page out of every mapping before the file loses it, and nothing faults the twin's
 * back in. So while pagemap shows a twin's page, the file has the page that it had at first. */
#ifndef MONITOR_CONTROL_TWIN_H
#define MONITOR_CONTROL_TWIN_H

#include "base/span.h"

/* An open /proc/self/pagemap. The program may close the descriptor and use its number again. */
struct pagemap {
    int descriptor;
    uint64_t device, inode;
    uint32_t generation; /* of the process that it shows, or 0 if it is not open */
};

/* Does nothing if it is open and shows this process. */
bool pagemap_open(struct pagemap *pagemap);
void pagemap_close(struct pagemap *pagemap);

struct twin {
    struct span original;
    uintptr_t start;
    struct pagemap pagemap;
};

/* Makes the twin of `original`, which lies in one shared mapping. */
bool twin_map(struct twin *twin);
void twin_unmap(const struct twin *twin);

/* Whether the twin still has each page that it shares with a span of whole pages. */
bool twin_is_intact(const struct twin *twin, struct span span);

#endif

/* What an output that gathers reports keeps between them. One thread at a time may use it, but any
 * may ask for a checkpoint. All of this is safe inside a release. */
#ifndef HOST_SERVICES_REPORT_H
#define HOST_SERVICES_REPORT_H

#include "host/services/destination.h"
#include "host/services/run.h"
#include "host/services/stamp.h"

#include <reltap/plugin.h>

/* Zeroed and then begun, it is empty. */
struct report {
    char *bytes;
    size_t length, capacity;
    bool lost;    /* a part found no memory */
    bool stamped; /* the bytes have `stamp` */
    struct stamp stamp;
    char stamp_text[STAMP_BYTES];
    uint64_t numbered;
    uint64_t paid; /* when the checkpoints so far will have taken just their share; relaxed */
};

/* At the start, and in a forked child. */
void report_begin(struct report *report, const struct run *run, const struct rank_info *place);

/* Returns the length, or -ENOMEM. */
int64_t report_add(struct report *report, reltap_pool *pool, const void *bytes, size_t length);

const char *report_stamp(struct report *report, const struct run *run, uint64_t weight);

/* To a regular file. Returns 0 or a negative errno. */
long report_write(struct report *report, reltap_pool *pool, struct destination *destination);

void report_clear(struct report *report);

/* `kind` is a reltap_checkpoint. */
bool report_checkpoint(struct report *report, reltap_plugin *plugin, uint32_t kind);

#endif

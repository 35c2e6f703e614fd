#include "fabrics.h"

#include "import.h"
#include "import/locks.h"

#include <stdlib.h>
#include <string.h>

struct followed {
    struct followed *next;
    struct fid *fid;
    struct fi_ops *original;
    struct fi_ops operations;
};

static struct followed *fabrics; /* under LOCK_IMPORT */

static struct followed **link_to(const struct fid *fid)
{
    struct followed **link = &fabrics;
    while (*link && (*link)->fid != fid)
        link = &(*link)->next;
    return link;
}

static void enlist(struct followed *followed)
{
    lock(LOCK_IMPORT);
    followed->next = fabrics;
    fabrics = followed;
    unlock(LOCK_IMPORT);
}

/* It leaves the list first, since another fabric may get its address as soon as it has closed. */
static int on_close(struct fid *fid)
{
    lock(LOCK_IMPORT);
    struct followed **link = link_to(fid), *followed = *link;
    if (followed)
        *link = followed->next;
    unlock(LOCK_IMPORT);
    if (!followed)
        return -FI_EINVAL;

    /* It may outlive a close that succeeds: psm2 and psm3 give one fabric to all who ask. */
    fid->ops = followed->original;
    int result = fi_close(fid);
    if (result != 0) {
        fid->ops = &followed->operations;
        enlist(followed);
        return result;
    }
    free(followed);
    import_drop();
    return 0;
}

void fabrics_follow(struct fid_fabric *fabric)
{
    /* One call passes several hooks when several sessions have loaded the plugin. */
    lock(LOCK_IMPORT);
    bool known = *link_to(&fabric->fid);
    unlock(LOCK_IMPORT);
    if (known) {
        import_drop();
        return;
    }

    /* A later libfabric may have more operations than we know. Without memory, the hold stays. */
    struct fi_ops *original = fabric->fid.ops;
    struct followed *followed = calloc(1, sizeof *followed + original->size);
    if (!followed)
        return;
    memcpy((char *)followed + offsetof(struct followed, operations), original, original->size);
    followed->fid = &fabric->fid;
    followed->original = original;
    followed->operations.close = on_close;
    fabric->fid.ops = &followed->operations;
    enlist(followed);
}

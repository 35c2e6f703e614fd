/* libfabric's shm provider reaches an endpoint of the same process through that endpoint's own
 * mapping, and closing the endpoint unmaps it. So once two such endpoints have connected, the
 * provider's objects of the first to close stay open, unused, until the second closes. The provider
 * also remembers the mapping for good, so a record of each endpoint stays, to refuse its address.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "transports/ofi/ofi.h"

struct sibling {
    struct sibling *next;
    uint64_t id;
    unsigned generation;
    bool closed;
    unsigned holders;             /* links to it from endpoints that are still open */
    struct ofi_endpoint *remains; /* room for a copy when it closes; NULL once it is destroyed */
};

/* `from` keeps `to` from being destroyed, until `from` is closed. */
struct hold {
    struct hold *next;
    struct sibling *from, *to;
};

/* Under lock_lists, as is each sibling's `closed`, `holders` and `remains`. */
static struct sibling *siblings;
static struct hold *holds;

int ofi_add_sibling(struct ofi_endpoint *endpoint)
{
    if (strcmp(endpoint->info->fabric_attr->prov_name, "shm") != 0)
        return 0;
    struct sibling *sibling = calloc(1, sizeof *sibling);
    if (!sibling || !(sibling->remains = malloc(sizeof *endpoint))) {
        free(sibling);
        return transport_error(-ENOMEM, "no memory for an endpoint");
    }
    endpoint->sibling = sibling;
    sibling->id = endpoint->base.address.id;
    sibling->generation = fork_generation();
    lock_lists();
    sibling->next = siblings;
    siblings = sibling;
    unlock_lists();
    return 0;
}

/* Takes over `*hold`, if `from` is open. */
static void add_hold(struct hold **hold, struct sibling *from, struct sibling *to)
{
    if (from->closed)
        return;
    **hold = (struct hold){holds, from, to};
    holds = *hold;
    *hold = NULL;
    to->holders++;
}

/* The one that is connected to reads the other's mapping too, when the first message comes. */
int ofi_link_siblings(struct ofi_endpoint *endpoint, uint64_t other_id)
{
    if (!endpoint->sibling)
        return 0;
    struct hold *there = malloc(sizeof *there), *back = malloc(sizeof *back);
    int error = there && back ? 0 : transport_errno("allocate a peer");
    lock_lists();
    struct sibling *other = siblings;
    while (other && other->id != other_id)
        other = other->next;
    bool destroyed = other && !other->remains;
    if (other && !destroyed && other->generation == fork_generation() && there && back) {
        add_hold(&there, endpoint->sibling, other);
        add_hold(&back, other, endpoint->sibling);
    }
    unlock_lists();
    free(there);
    free(back);
    return destroyed ? transport_error(-ECONNRESET, "the peer is gone: it closed its endpoint")
                     : error;
}

static struct hold *unlink_hold_from(const struct sibling *from)
{
    lock_lists();
    struct hold **link = &holds, *hold;
    while ((hold = *link) && hold->from != from)
        link = &hold->next;
    if (hold) {
        *link = hold->next;
        hold->to->holders--;
    }
    unlock_lists();
    return hold;
}

static struct ofi_endpoint *take_unneeded(void)
{
    struct ofi_endpoint *remains = NULL;
    lock_lists();
    for (struct sibling *sibling = siblings; sibling && !remains; sibling = sibling->next) {
        if (sibling->closed && !sibling->holders && sibling->generation == fork_generation()) {
            remains = sibling->remains;
            sibling->remains = NULL;
        }
    }
    unlock_lists();
    return remains;
}

void ofi_close_sibling(struct ofi_endpoint *endpoint)
{
    struct sibling *sibling = endpoint->sibling;
    *sibling->remains = *endpoint;
    lock_lists();
    sibling->closed = true;
    unlock_lists();
    for (struct hold *hold; (hold = unlink_hold_from(sibling));)
        free(hold);
    for (struct ofi_endpoint *remains; (remains = take_unneeded());) {
        ofi_close_fabric(remains);
        free(remains);
    }
}

/* The verbs registrar. */
#include <reltap/verbs.h>

#include "cache/registrar.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* From libibverbs 35 on. Unless it gives 0, either the kernel copies pinned pages for a child, or
 * the library keeps them from it. */
extern int fork_status(void) __asm__("ibv_is_fork_initialized") __attribute__((weak));

/* The first registration settles the answer, and asking is slow. */
static bool regions_survive_fork(void)
{
    static _Atomic enum { UNASKED, SURVIVE, PERISH } answer;
    if (answer == UNASKED)
        answer = fork_status && fork_status() ? SURVIVE : PERISH;
    return answer == SURVIVE;
}

static const char *why_refused(int code)
{
    switch (code) {
    case ENOMEM:
        return "the device is full, or these pages would pass RLIMIT_MEMLOCK (ulimit -l)";
    case EPERM:
        return "this process may pin no memory: see RLIMIT_MEMLOCK (ulimit -l)";
    case EFAULT:
        return "the range is not all mapped, or cannot be pinned with that access";
    default:
        return strerror(code);
    }
}

int reltap_verbs_register(reltap_region *region, void *pd)
{
    if (!region || !pd)
        return reltap_set_error(EINVAL, "reltap_verbs_register: `region` or `pd` is NULL");
    unsigned access = region->access;
    if (access & IBV_ACCESS_ZERO_BASED)
        return reltap_set_error(EINVAL, "IBV_ACCESS_ZERO_BASED would move the addresses of the "
                                        "other gets that share the region");
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
        access |= IBV_ACCESS_LOCAL_WRITE;
    errno = EIO; /* some of the library's refusals set none */
    struct ibv_mr *mr = ibv_reg_mr(pd, region->address, region->length, access);
    if (!mr)
        return reltap_set_error(errno, why_refused(errno));
    region->handle = mr;
    region->key = mr->lkey;
    if (regions_survive_fork())
        mark_survives_fork(region);
    return 0;
}

void reltap_verbs_deregister(const reltap_region *region, void *pd)
{
    int code = region && region->handle ? ibv_dereg_mr(region->handle) : 0;
    if (code)
        reltap_set_error(code, code == EBUSY ? "a memory window is still bound to the region"
                                             : strerror(code));
}

#include "base/sized.h"

#include <errno.h>
#include <reltap/session.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* No struct is this small or this large, so such a size was never set. */
static bool plausible(uint32_t size)
{
    return size >= 2 * sizeof size && size <= 4096;
}

int struct_read(void *ours, size_t our_size, const void *theirs, const char *type)
{
    char message[160];
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    uint32_t size = *(const uint32_t *)theirs;
    if (!plausible(size)) {
        snprintf(message, sizeof message, "%s has size %u: set it to the struct's sizeof", type,
                 size);
        return reltap_set_error(EINVAL, message);
    }
    for (size_t i = our_size; i < size; i++) {
        if (((const char *)theirs)[i]) {
            snprintf(message, sizeof message,
                     "%s sets a field at offset %zu, which reltap %s does not have", type, i,
                     RELTAP_VERSION);
            return reltap_set_error(E2BIG, message);
        }
    }
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return 0;
}

int struct_write(void *theirs, const void *ours, size_t our_size)
{
    if (!theirs || !plausible(*(uint32_t *)theirs))
        return reltap_set_error(EINVAL,
                                "the struct to fill is NULL, or its size is not its sizeof");
    uint32_t size = *(uint32_t *)theirs < our_size ? *(uint32_t *)theirs : (uint32_t)our_size;
    memcpy(theirs, ours, size);
    *(uint32_t *)theirs = size;
    return 0;
}

/* The calls that a callback may make. */
#include "base/debug.h"
#include "base/error.h"
#include "monitor/events/dispatch.h"
#include "patcher/objects/objects.h"
#include "patcher/patcher.h"

#include <errno.h>

int reltap_report_release(reltap_session *session, const void *address, uint64_t length,
                          uint32_t flags)
{
    if (!session)
        return fail_with(EINVAL, "reltap_report_release: the session is NULL");
    if (flags & ~(RELTAP_FLAG_CONSERVATIVE | RELTAP_FLAG_LATE | RELTAP_FLAG_IN_ALLOCATOR))
        return fail_with(EINVAL, "reltap_report_release: a flag is not one that a release has");
    uintptr_t given = untagged((uintptr_t)address);
    uintptr_t start = page_down(given), end = page_end(given, length);
    if (start != given || end - start > length)
        flags |= RELTAP_FLAG_CONSERVATIVE;
    if (length && start < end)
        dispatch(RELEASE_OF(start, end, .cause = RELTAP_CAUSE_REPORTED, .flags = flags,
                            .caller = __builtin_return_address(0)));
    return 0;
}

int reltap_find_object(const void *address, reltap_object *object)
{
    reltap_object found;
    if (!objects_describe(address, &found))
        return fail_with(ENOENT, "no known object holds that address");
    return struct_write(object, &found, sizeof found);
}

int reltap_get_statistics(reltap_session *session, reltap_statistics *out)
{
    if (!session)
        return fail_with(EINVAL, "reltap_get_statistics: the session is NULL");
    reltap_statistics now = {
        .size = sizeof now,
        .subscriptions = LOAD(statistics.subscriptions, RELAXED),
        .objects = LOAD(statistics.objects, RELAXED),
        .late_objects = LOAD(statistics.late_objects, RELAXED),
        .relocations = LOAD(statistics.relocations, RELAXED),
        .sites = LOAD(statistics.sites, RELAXED),
        .watches = LOAD(statistics.watches, RELAXED),
        .watch_bytes = LOAD(statistics.watch_bytes, RELAXED),
        .deliveries = threads_deliveries(),
        .gaps = LOAD(statistics.gaps, RELAXED),
        .displaced = LOAD(statistics.displaced, RELAXED) + patcher_count_overwritten(),
    };
    return struct_write(out, &now, sizeof now);
}

const char *reltap_event_name(uint32_t type)
{
    static const char *const names[EVENT_TYPES] = {
        "release", "map", "allocate", "free", "load", "unload", "fork", "coverage-lost", "protect",
    };
    return type && type <= ALL_EVENTS && !(type & (type - 1)) ? names[__builtin_ctz(type)]
                                                              : "unknown";
}

const char *reltap_cause_name(uint32_t cause)
{
    static const char *const names[] = {
        [RELTAP_CAUSE_UNKNOWN] = "unknown",
        [RELTAP_CAUSE_MMAP] = "mmap",
        [RELTAP_CAUSE_MUNMAP] = "munmap",
        [RELTAP_CAUSE_MREMAP] = "mremap",
        [RELTAP_CAUSE_MADVISE] = "madvise",
        [RELTAP_CAUSE_BRK] = "brk",
        [RELTAP_CAUSE_SHMAT] = "shmat",
        [RELTAP_CAUSE_SHMDT] = "shmdt",
        [RELTAP_CAUSE_REMAP_FILE_PAGES] = "remap_file_pages",
        [RELTAP_CAUSE_TRUNCATE] = "truncate",
        [RELTAP_CAUSE_FALLOCATE] = "fallocate",
        [RELTAP_CAUSE_LOADER] = "loader",
        [RELTAP_CAUSE_REPORTED] = "reported",
        [RELTAP_CAUSE_GAP] = "gap",
        [RELTAP_CAUSE_MALLOC] = "malloc",
        [RELTAP_CAUSE_CALLOC] = "calloc",
        [RELTAP_CAUSE_REALLOC] = "realloc",
        [RELTAP_CAUSE_MEMALIGN] = "memalign",
        [RELTAP_CAUSE_FREE] = "free",
        [RELTAP_CAUSE_NEW] = "new",
        [RELTAP_CAUSE_DELETE] = "delete",
        [RELTAP_CAUSE_FORK_PREPARE] = "fork_prepare",
        [RELTAP_CAUSE_FORK_PARENT] = "fork_parent",
        [RELTAP_CAUSE_FORK_CHILD] = "fork_child",
        [RELTAP_CAUSE_MPROTECT] = "mprotect",
    };
    return names[cause < COUNT(names) ? cause : RELTAP_CAUSE_UNKNOWN];
}

#include "monitor/control/checks.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/pool.h"
#include "monitor/control/twin.h"
#include "monitor/sources/mappings.h"
#include "patcher/objects/objects.h"

#include <errno.h>

/* Each twin is a mapping, and the kernel allows a process 65,530 by default. */
enum { MAX_TWINS = 4096 };

/* A check is a list with a twin for each shared mapping in its range. */
struct reltap_check {
    struct twin twin;
    reltap_check *next;               /* in its check, or among the spare */
    const reltap_subscription *owner; /* under the lock; NULL unless it is the head of a check */
};

/* A fork that cuts a change short loses one record at worst. */
static struct fork_lock lock;
static struct pool pool;
static reltap_check *spare;
static unsigned twins;
static struct pagemap pagemap; /* open while there are twins */

static reltap_check *take_record(void)
{
    reltap_check *record = NULL;
    fork_lock_take(&lock);
    if (twins < MAX_TWINS && pagemap_open(&pagemap))
        record = spare ? spare : pool_take(&pool, sizeof *record);
    if (record) {
        twins++;
        spare = record->next;
        *record = (reltap_check){.twin.pagemap = pagemap};
    } else if (!twins) {
        pagemap_close(&pagemap);
    }
    fork_lock_give(&lock);
    return record;
}

/* Under the lock. */
static void give_back(reltap_check *record)
{
    record->owner = NULL;
    record->next = spare;
    STORE(spare, record, RELEASE);
    if (!--twins)
        pagemap_close(&pagemap);
}

/* Under the lock. */
static void close_check(reltap_check *check)
{
    for (reltap_check *next; check; check = next) {
        next = check->next;
        twin_unmap(&check->twin);
        give_back(check);
    }
}

int reltap_check_close(reltap_check *check)
{
    int result = check ? check_call(check, __func__) : 0;
    if (!check || result)
        return result;
    fork_lock_take(&lock);
    close_check(check);
    fork_lock_give(&lock);
    return 0;
}

static void close_if_owned(void *record, void *owner)
{
    if (((reltap_check *)record)->owner == owner)
        close_check(record);
}

void checks_end(const reltap_subscription *subscription)
{
    fork_lock_take(&lock);
    pool_each(&pool, sizeof(reltap_check), close_if_owned, (void *)subscription);
    fork_lock_give(&lock);
}

static struct span pages_of(const void *address, uint64_t length)
{
    uintptr_t start = untagged((uintptr_t)address);
    return (struct span){page_down(start), page_end(start, length)};
}

int reltap_check_pages(const reltap_check *check, const void *address, uint64_t length)
{
    for (; check; check = check->next)
        if (!twin_is_intact(&check->twin, pages_of(address, length)))
            return fail_with(ESTALE, "reltap_check_pages: a shared page may have been cut");
    return 0;
}

/* What reltap_watch_checked has found in its range so far. */
struct survey {
    struct span span;
    const reltap_subscription *subscription;
    bool can_check;
    reltap_check *check;
    int error;
};

static bool add_twin(struct survey *survey, struct span span)
{
    reltap_check *record = survey->can_check ? take_record() : NULL;
    if (!record)
        return false;
    record->twin.original = span;
    bool mapped = twin_map(&record->twin);
    fork_lock_take(&lock);
    if (mapped) {
        if (survey->check)
            survey->check->owner = NULL;
        record->owner = survey->subscription;
        record->next = survey->check;
        survey->check = record;
    } else {
        give_back(record);
    }
    fork_lock_give(&lock);
    return mapped;
}

static uintptr_t note_inode(const struct backed_range *range, void *inode)
{
    *(uint64_t *)inode = range->backing.inode;
    return MAPS_END;
}

/* Cutting an object's file would kill the program anyway. Another file may have been mapped over
 * part of the object, and is not its own. */
static bool is_part_of_object(const struct backed_range *range)
{
    reltap_object object;
    uint64_t inode = 0;
    return objects_describe((void *)(range->span.end - page_size()), &object) &&
           mappings_walk(pages_of(object.address, object.length), note_inode, &inode) && inode &&
           inode == range->backing.inode;
}

static int refusal(struct survey *survey, const struct backed_range *range)
{
    switch (range->backing.kind) {
    case BACKING_HUGE_HEAP:
        return 0;
    case BACKING_DEVICE:
        return fail_with(ENODEV, "the range is a device's, whose driver can change its pages");
    case BACKING_PRIVATE_FILE:
        return is_part_of_object(range)
                   ? 0
                   : fail_with(ENOTSUP, "the range is a file's, which another process can cut");
    default:
        return add_twin(survey, span_overlap(range->span, survey->span))
                   ? 0
                   : fail_with(ENOTSUP, "the range is shared memory that cannot be checked");
    }
}

static uintptr_t inspect(const struct backed_range *range, void *argument)
{
    struct survey *survey = argument;
    survey->error = refusal(survey, range);
    return survey->error ? MAPS_END : 0;
}

/* The watch comes first, so whatever is mapped there after the survey is heard as a release. */
int reltap_watch_checked(reltap_subscription *subscription, const void *address, uint64_t length,
                         reltap_check **check)
{
    int result = reltap_watch(subscription, address, length);
    if (result < 0)
        return result;
    struct survey survey = {pages_of(address, length), subscription, .can_check = check};
    if (!mappings_walk(survey.span, inspect, &survey))
        survey.error = fail_with(ENOTSUP, "the process's mappings cannot be read from /proc");
    if (survey.error) {
        reltap_check_close(survey.check);
        reltap_unwatch(subscription, address, length);
        return survey.error;
    }
    if (check)
        *check = survey.check;
    return result;
}

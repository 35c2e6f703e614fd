#include "monitor/sources/mappings.h"

#include "base/kernel.h"
#include "base/sys.h"
#include "monitor/sources/mapping_table.h"

struct walk {
    uint64_t inode;
    struct span rest;
    backed_range_fn *visit;
    void *argument;
};

static void visit_and_advance(struct walk *walk, const struct backed_range *range)
{
    uintptr_t next = walk->visit(range, walk->argument);
    walk->rest.start = MAX(next, range->span.end);
}

static uintptr_t visit_listed(const struct mapping *mapping, void *argument)
{
    struct walk *walk = argument;
    struct backed_range range = {.span = {mapping->start, mapping->end}};
    if (mapping->start < walk->rest.end &&
        (walk->inode == ANY_FILE || walk->inode == mapping->inode) &&
        backing_of_listed(mapping, &range.backing))
        visit_and_advance(walk, &range);
    return MAX(walk->rest.start, mapping->end) < walk->rest.end ? walk->rest.start : MAPS_END;
}

static bool walk_mappings(uint64_t inode, struct span span, backed_range_fn *visit, void *argument)
{
    struct walk walk = {inode, span, visit, argument};
    while (!span_is_empty(walk.rest) && !table_surely_lacks(inode, walk.rest)) {
        struct backed_range range;
        if (!table_lock())
            return maps_walk(walk.rest.start, visit_listed, &walk);
        bool found = table_find(inode, walk.rest, &range);
        table_unlock();
        if (!found)
            break;
        visit_and_advance(&walk, &range);
    }
    return true;
}

bool mappings_walk(struct span span, backed_range_fn *visit, void *argument)
{
    return walk_mappings(ANY_FILE, span, visit, argument);
}

bool mappings_walk_file(uint64_t inode, uintptr_t from, backed_range_fn *visit, void *argument)
{
    return walk_mappings(inode, (struct span){from, MAPS_END}, visit, argument);
}

static struct span pages_at(uintptr_t address, uint64_t length)
{
    return (struct span){page_down(untagged(address)), page_end(untagged(address), length)};
}

/* Afterwards another thread may have mapped the old address. One entry must hold all of the range,
 * though from Linux 6.17 mremap can move several mappings at once. */
void mappings_before_remap(struct mappings_note *note, long number, const long *a)
{
    struct span source = pages_at(a[0], MAX((uint64_t)a[1], 1));
    struct backed_range found;
    note->source = SOURCE_UNKNOWN;
    note->backing = (struct backing){0};
    if (table_surely_lacks(ANY_FILE, source)) {
        note->source = SOURCE_ORDINARY;
    } else if (table_lock()) {
        if (!table_find(ANY_FILE, source, &found)) {
            note->source = SOURCE_ORDINARY;
        } else if (found.span.start <= source.start && source.end <= found.span.end) {
            note->source = SOURCE_BACKED;
            note->backing = found.backing;
            note->backing.offset += source.start - found.span.start;
        }
        table_unlock();
    }
    if (number == SYS_remap_file_pages)
        note->backing.offset = a[3] * page_size();
}

/* What another thread has mapped there since the call began is newer than the note, and stays. */
static inline void unmapped(const struct mappings_note *note, const long *a)
{
    uintptr_t start = untagged(a[0]);
    table_forget((struct span){start, start + page_up(a[1])}, note->serial);
}

/* `backing` is NULL for ordinary private memory. */
static void mapped(struct span span, const struct backing *backing)
{
    if (!backing) {
        table_forget(span, UINT64_MAX);
    } else if (table_lock()) {
        table_erase(span, UINT64_MAX);
        table_add(&(struct backed_range){span, *backing});
        table_unlock();
    }
}

static void remapped(const struct mappings_note *note, struct span span)
{
    if (note->source == SOURCE_UNKNOWN)
        mappings_doubt();
    else
        mapped(span, note->source == SOURCE_BACKED ? &note->backing : NULL);
}

/* The segment's parts, which munmap may have left holes between, lie at their offsets. */
static void detached(uintptr_t base, uint64_t serial)
{
    if (!table_lock())
        return;
    struct backed_range part = {.span.end = base};
    uint64_t id = ANY_FILE;
    while (table_find(id, (struct span){part.span.end, MAPS_END}, &part)) {
        if (part.backing.kind == BACKING_SEGMENT && part.span.start - base == part.backing.offset) {
            id = part.backing.inode;
            table_erase(part.span, serial);
        }
    }
    table_unlock();
}

NOINLINE static void enter_other(const struct mappings_note *note, long number, const long *a,
                                 long result, uint64_t length)
{
    struct backing backing;
    if (!table_is_wanted())
        return;
    if (number == SYS_shmdt) {
        detached(a[0], note->serial);
    } else if (number == SYS_remap_file_pages) {
        remapped(note, pages_at(page_down(a[0]), page_down(a[1])));
    } else if (!length && (number == SYS_mmap || number == SYS_mremap || number == SYS_shmat)) {
        mappings_doubt();
    } else if (number == SYS_mmap) {
        bool is_backed = backing_of_mmap(a, &backing, &length);
        mapped(pages_at(result, length), is_backed ? &backing : NULL);
        if (is_backed && !backing.inode && !LOAD(sys_sandboxed, RELAXED)) /* fstat has failed */
            mappings_doubt();
    } else if (number == SYS_shmat) {
        backing = backing_of_segment((int)a[0]);
        mapped(pages_at(result, length), &backing);
    } else if (number == SYS_mremap) {
        remapped(note, pages_at(result, length));
        if (!(a[3] & MREMAP_DONTUNMAP))
            unmapped(note, a);
    }
}

static bool asks_for_ordinary(const long *mmap_arguments)
{
    const int kind = MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB;
    return (mmap_arguments[3] & kind) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

void mappings_after(const struct mappings_note *note, long number, const long *a, long result,
                    uint64_t length)
{
    if (sys_failed(result) || number == SYS_madvise)
        return;
    if (number == SYS_munmap)
        unmapped(note, a);
    else if (number == SYS_mmap && asks_for_ordinary(a))
        table_forget(pages_at(result, a[1]), UINT64_MAX);
    else
        enter_other(note, number, a, result, length);
}

void mappings_abandoned(long number, const long *a)
{
    if (number == SYS_mmap
            ? !asks_for_ordinary(a)
            : number == SYS_mremap || number == SYS_shmat || number == SYS_remap_file_pages)
        mappings_doubt();
}

long mappings_own_call(long number, const long a[6])
{
    struct mappings_note note;
    mappings_before(&note, number, a);
    long result = sys6(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    mappings_after(&note, number, a, result, a[1]);
    return result;
}

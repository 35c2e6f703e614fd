#include "targets.h"

#include "base/sys.h"
#include "decoder/unwind_table.h"
#include "host/services/eh_frame.h"
#include "host/services/frame_rules.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct span table;
static size_t plain_rules;

/* A walk follows a plain rule without testing what it reads, so that must lie inside the frame. */
static void check_rule(struct frame_rule rule)
{
    if (rule.shape != SHAPE_BY_SP && rule.shape != SHAPE_BY_FP)
        return;
    if (rule.pc_offset < 0 || rule.pc_offset > rule.sp_offset - 8 ||
        (rule.fp_from & RULE_LOAD && (rule.fp_offset < 0 || rule.fp_offset > rule.sp_offset - 8)))
        abort();
    plain_rules++;
}

static void try_function(uintptr_t address, const struct frame_entry *entry)
{
    struct unwind_row row;
    check_rule(frame_rule_at(entry->start + entry->length - 1, address));
    if (unwind_table_find(table, entry->start, &row))
        check_rule(frame_rule_at(entry->start + entry->length / 2, row.entry));
}

/* The reader hides from sanitizers, so the bytes end at a page that cannot be read. */
bool fuzz_frames(const uint8_t *data, size_t size)
{
    page_mask = (uintptr_t)getpagesize() - 1;
    size_t room = page_up(size), aligned = size & ~(size_t)3;
    char *pages = mmap(NULL, room + page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages, room, PROT_READ | PROT_WRITE) != 0)
        abort();
    const int32_t *header = memcpy(pages + room - aligned, data, aligned);
    table = (struct span){(uintptr_t)header, (uintptr_t)header + aligned};
    plain_rules = 0;
    if (aligned >= 8)
        eh_frame_each((uintptr_t)&header[1] + (uintptr_t)header[1], try_function);
    munmap(pages, room + page_size());
    return plain_rules > 0;
}

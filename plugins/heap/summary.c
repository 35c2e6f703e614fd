/* The totals, and the stacks that held the most at the peak and at the end. */
#include "heap.h"

#include "common/sort.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { SHOWN_DEPTH = 12 };

#define PRINT(...) heap->output->print(heap->out, __VA_ARGS__)

static void print_part(const char *text, size_t length, void *data)
{
    const struct heap *heap = data;
    for (; length; text++, length--)
        heap->output->write(heap->out, (unsigned char)*text < ' ' ? "?" : text, 1);
}

static void print_name(const struct heap *heap, const char *name)
{
    print_part(name, strlen(name), (void *)heap);
}

/* libsupc++'s, which does not allocate. It needs about 80 bytes of stack for each letter. */
int demangle(const char *name, void (*print)(const char *, size_t, void *),
             void *data) __asm__("__gcclibcxx_demangle_callback");

static void print_function(const struct heap *heap, const char *name)
{
#ifdef HAVE_DEMANGLER
    if (strncmp(name, "_Z", 2) == 0 && demangle(name, print_part, (void *)heap) == 0)
        return;
#endif
    print_name(heap, name);
}

static void print_stack(const struct heap *heap, const struct site *site)
{
    for (uint32_t i = 0; i < site->depth && i < SHOWN_DEPTH; i++) {
        const struct place *place = site->places[i];
        PRINT("    ");
        print_function(heap, place->function ? place->function : "?");
        PRINT(" (");
        print_name(heap, place->module ? basename(place->module->path) : "");
        PRINT("+%#" PRIx64 ")\n", place->address - place->bias);
    }
}

static int compare(int64_t one, int64_t other)
{
    return (one > other) - (one < other);
}

static int compare_live(const void *one, const void *other)
{
    return compare(((const struct row *)one)->live.bytes, ((const struct row *)other)->live.bytes);
}

static int compare_at_peak(const void *one, const void *other)
{
    return compare(((const struct row *)one)->at_peak.bytes,
                   ((const struct row *)other)->at_peak.bytes);
}

static void print_row(const struct heap *heap, const struct row *row, bool at_peak)
{
    const struct amount *first = at_peak ? &row->at_peak : &row->live;
    bool is_mapped = !row->allocated.blocks;
    PRINT("\n  %" PRId64 " bytes ", first->bytes);
    if (!is_mapped)
        PRINT("in %" PRId64 " blocks ", first->blocks);
    if (at_peak)
        PRINT("%sat the peak, %" PRId64 " ", is_mapped ? "mapped " : "", row->live.bytes);
    PRINT("%s, from\n", is_mapped ? "still mapped" : "never freed");
    print_stack(heap, row->site);
}

/* Prints the largest of the first `count` rows, moves them to the end, and returns how many are
 * left. */
static size_t print_largest(const struct heap *heap, struct row *rows, size_t count, bool at_peak)
{
    sort_last(rows, count, sizeof *rows, at_peak ? compare_at_peak : compare_live, heap->top);
    for (uint64_t shown = 0; shown < heap->top && count; shown++, count--) {
        const struct row *row = &rows[count - 1];
        if (!(at_peak ? row->at_peak.bytes : row->live.bytes))
            break;
        print_row(heap, row, at_peak);
    }
    return count;
}

static void print_totals(const struct heap *heap, const struct findings *findings)
{
    const struct row *total = &findings->heap.total, *mapped = &findings->mapped.total;
    PRINT("reltap heap: ");
    print_name(heap, program_invocation_short_name);
    PRINT(", pid %d", getpid());
    if (findings->origin.rank >= 0)
        PRINT(", rank %" PRId64, findings->origin.rank);
    PRINT("%s\n", heap->sample ? ", estimated from samples" : "");
    PRINT("  allocated:   %" PRId64 " bytes in %" PRId64 " blocks\n", total->allocated.bytes,
          total->allocated.blocks);
    PRINT("  peak:        %" PRId64 " bytes\n", total->at_peak.bytes);
    PRINT("  never freed: %" PRId64 " bytes in %" PRId64 " blocks\n", total->live.bytes,
          total->live.blocks);
    PRINT("  mapped:      %" PRId64 " bytes at most, %" PRId64 " now\n", mapped->at_peak.bytes,
          mapped->live.bytes);
    if (findings->resident)
        PRINT("  resident:    %" PRId64 " bytes at most, %" PRId64 " now\n",
              findings->peak_resident, findings->resident);
    if (findings->displaced)
        PRINT("  " DISPLACED_WARNING "%" PRIu64 "\n", findings->displaced);
}

void write_summary(const struct heap *heap, const struct findings *findings)
{
    enum { NOTABLE = 1 << 20 };
    struct snapshot kinds[] = {findings->heap, findings->mapped};
    print_totals(heap, findings);
    if (kinds[1].total.at_peak.bytes > MAX(kinds[0].total.at_peak.bytes, NOTABLE)) {
        PRINT("  The program maps most of its memory itself. If it has an allocator of its own, "
              "that\n"
              "  is seen only through its mappings.\n");
        swap_items((char *)&kinds[0], (char *)&kinds[1], sizeof *kinds);
    }
    for (size_t i = 0; i < COUNT(kinds); i++)
        kinds[i].count = print_largest(heap, kinds[i].rows, kinds[i].count, true);
    for (size_t i = 0; i < COUNT(kinds); i++)
        print_largest(heap, kinds[i].rows, kinds[i].count, false);
}

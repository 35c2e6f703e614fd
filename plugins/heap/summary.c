/* The totals, the peak, and the stacks that hold the most. */
#include "heap.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SHOWN_DEPTH = 12 };

/* It is there if the program has C++ in it. */
char *demangle(const char *, char *, size_t *, int *) __asm__("__cxa_demangle")
    __attribute__((weak, visibility("default")));

#define PRINT(...) heap->output->print(heap->out, __VA_ARGS__)

static void print_name(const struct heap *heap, const char *name)
{
    for (; *name; name++)
        heap->output->write(heap->out, (unsigned char)*name < ' ' ? "?" : name, 1);
}

static void print_place(const struct heap *heap, const struct place *place, bool may_allocate)
{
    const char *function = place_function(heap, place), *path = place->object.path;
    bool mangled = function && strncmp(function, "_Z", 2) == 0;
    char *plain = mangled && may_allocate && demangle ? demangle(function, NULL, NULL, NULL) : NULL;
    PRINT("    ");
    print_name(heap, plain ? plain : function ? function : "?");
    PRINT(" (");
    print_name(heap, path ? basename(path) : "");
    PRINT("+%#" PRIx64 ")\n", (uintptr_t)place->address - place->object.bias);
    if (plain)
        free(plain);
}

/* Where a site stands in the order of printing: by its bytes in use, and then by its address. */
struct rank {
    int64_t bytes;
    struct site *site;
};

static bool is_above(struct rank one, struct rank other)
{
    return one.bytes != other.bytes ? one.bytes > other.bytes
                                    : (uintptr_t)one.site > (uintptr_t)other.site;
}

static struct rank next_below(const struct heap *heap, struct rank limit)
{
    struct rank best = {0};
    for (struct node *node = heap->profile->sites.all; node; node = node->next) {
        struct site *site = (struct site *)node;
        struct rank rank = {site->bytes - site->freed_bytes, site};
        if (site->count > site->freed_count && is_above(limit, rank) && is_above(rank, best))
            best = rank;
    }
    return best;
}

void write_summary(const struct heap *heap, bool may_allocate)
{
    struct profile *profile = heap->profile;
    int64_t count = 0, bytes = 0, live_count = 0, live_bytes = 0;
    for (struct node *node = profile->sites.all; node; node = node->next) {
        struct site *site = (struct site *)node;
        live_count -= site->freed_count;
        live_bytes -= site->freed_bytes;
        count += site->count;
        bytes += site->bytes;
    }
    PRINT("reltap heap: ");
    print_name(heap, program_invocation_short_name);
    reltap_output_info origin = {.size = sizeof origin};
    heap->output->get_info(heap->out, &origin);
    PRINT(", pid %d", getpid());
    if (origin.rank >= 0)
        PRINT(", rank %" PRId64, origin.rank);
    PRINT("%s\n", heap->sample ? ", estimated from samples" : "");
    PRINT("  allocated:   %" PRId64 " bytes in %" PRId64 " blocks\n", bytes, count);
    PRINT("  peak:        %" PRId64 " bytes\n", (int64_t)profile->peak_bytes);
    PRINT("  never freed: %" PRId64 " bytes in %" PRId64 " blocks\n", live_bytes + bytes,
          live_count + count);
    struct rank rank = {.bytes = INT64_MAX};
    for (uint64_t shown = 0; shown < heap->top && (rank = next_below(heap, rank)).site; shown++) {
        const struct site *site = rank.site;
        PRINT("\n  %" PRId64 " bytes in %" PRId64 " blocks from\n", rank.bytes,
              rank.site->count - rank.site->freed_count);
        for (uint32_t i = 0; i < site->depth && i < SHOWN_DEPTH; i++)
            print_place(heap, site->places[i], may_allocate);
    }
}

#include "preload/startup.h"

#include "base/sys.h"

#include <link.h>

struct search {
    uintptr_t address;
    size_t left; /* of the objects to look at */
    struct startup_object object;
};

/* Every object has one initialiser, from the compiler's start-up files. */
static bool has_constructors(const ElfW(Dyn) * dynamic)
{
    while (dynamic && dynamic->d_tag && dynamic->d_tag != DT_INIT_ARRAYSZ)
        dynamic++;
    return dynamic && dynamic->d_tag && dynamic->d_un.d_val > sizeof(void *);
}

static int look_at(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct search *search = argument;
    const ElfW(Dyn) *dynamic = NULL;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            dynamic = (const ElfW(Dyn) *)start;
        if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz)
            search->object.path = info->dlpi_name;
    }
    if (search->object.path)
        search->object.has_constructors = has_constructors(dynamic);
    return search->object.path || !--search->left;
}

/* The loader lists the start-up objects first, and never unloads one. */
struct startup_object startup_find(const void *address)
{
    static size_t count;
    struct search search = {.left = SIZE_MAX};
    if (!LOAD(count, RELAXED)) {
        dl_iterate_phdr(look_at, &search);
        STORE(count, SIZE_MAX - search.left, RELAXED);
    }
    search = (struct search){.address = (uintptr_t)address, .left = LOAD(count, RELAXED)};
    dl_iterate_phdr(look_at, &search);
    return search.object;
}

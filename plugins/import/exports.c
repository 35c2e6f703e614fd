#include "import/exports.h"

#include "patcher/objects/image.h"

#include <fnmatch.h>
#include <string.h>

struct search {
    const void *inside;
    const char *files, *name;
    bool stand_in;
    void *found;
};

static int look_at(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct search *search = argument;
    struct segments segments = {object->dlpi_addr, object->dlpi_phdr, object->dlpi_phnum};
    bool wanted = search->files ? !fnmatch(search->files, basename(object->dlpi_name), 0)
                                : segments_flags_at(&segments, search->inside);
    if (!wanted || !segments_find(&segments, PT_DYNAMIC))
        return false;
    struct image image;
    image_read(&image, &segments);
    struct query query = {search->name, .newest = true, .stand_in = search->stand_in};
    const Elf64_Sym *symbol = image_find(&image, &query);
    if (symbol && ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
        search->found = (void *)(image.bias + symbol->st_value);
    return search->found != NULL;
}

static void *find(struct search search)
{
    dl_iterate_phdr(look_at, &search);
    return search.found;
}

void *export_of(const void *inside, const char *name)
{
    return find((struct search){.inside = inside, .name = name});
}

void *export_in(const char *files, const char *name)
{
    return find((struct search){.files = files, .name = name});
}

void *export_address(const char *name)
{
    return find((struct search){.files = "*", .name = name, .stand_in = true});
}

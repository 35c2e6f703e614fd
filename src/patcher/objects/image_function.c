/* The part of image.h that runs an object's code, and so depends on the CPU. */
#include "patcher/arch/plt.h"
#include "patcher/objects/image.h"

void *image_function(const struct image *image, const Elf64_Sym *symbol)
{
    if (!symbol)
        return NULL;
    void *address = (void *)(image->bias + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return arch_resolve_ifunc(address);
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? address : NULL;
}

void *image_function_named(const struct image *image, const char *name)
{
    return image_function(image, image_find(image, &(struct query){.name = name, .newest = true}));
}

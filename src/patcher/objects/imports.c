#include "patcher/objects/imports.h"

#include <stdlib.h>

struct imports {
    size_t count;
    struct {
        const struct import *bucket;
        struct import import;
    } rows[];
};

struct imports *imports_index(const struct image *image)
{
    const struct relocations tables[] = {image->data, image->plt};
    size_t count = 1, used = 0;
    for (int t = 0; t < 2; t++)
        count += (size_t)(tables[t].end - tables[t].first);
    struct imports *imports = calloc(1, sizeof *imports + count * sizeof *imports->rows);
    if (!imports)
        return NULL;
    imports->count = count;
    for (int t = 0; t < 2; t++) {
        for (const Elf64_Rela *r = tables[t].first; r < tables[t].end; r++) {
            const char *name = import_name(image, r);
            if (!name)
                continue;
            const struct import **bucket = &imports->rows[gnu_hash_of(name) % count].bucket;
            imports->rows[used].import = (struct import){r, *bucket};
            *bucket = &imports->rows[used++].import;
        }
    }
    return imports;
}

const struct import *imports_bucket(const struct imports *imports, const char *name)
{
    return imports->rows[gnu_hash_of(name) % imports->count].bucket;
}

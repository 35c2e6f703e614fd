#include "import/library.h"

#include <dlfcn.h>
#include <stddef.h>

void *library_symbol(void *handle, const char *name)
{
    void *symbol = dlsym(handle, name);
    if (!symbol)
        dlerror();
    return symbol;
}

static void *open_loaded(const char *name)
{
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        dlerror();
    return handle;
}

static void *open_holder(const void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? open_loaded(info.dli_fname) : NULL;
}

/* Trades a handle for one to the object, itself or a dependency, that defines the symbol. */
static void *trade_for_definer(void *handle, const char *symbol)
{
    if (!handle)
        return NULL;
    void *definer = open_holder(library_symbol(handle, symbol));
    dlclose(handle);
    return definer;
}

void *library_find(const void *member, const char *soname, const char *symbol)
{
    void *handle = trade_for_definer(open_holder(member), symbol);
    return handle || !soname ? handle : trade_for_definer(open_loaded(soname), symbol);
}

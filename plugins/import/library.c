#include "import/library.h"

#include <dlfcn.h>

reltap_function library_function(void *handle, const char *name)
{
    void *function = dlsym(handle, name);
    if (!function)
        dlerror();
    return (reltap_function)function;
}

static void *open_loaded(const char *name)
{
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        dlerror();
    return handle;
}

static void *open_holder(reltap_function function)
{
    Dl_info info;
    return function && dladdr((void *)function, &info) ? open_loaded(info.dli_fname) : NULL;
}

/* Trades a handle for one to the object, itself or a dependency, that defines the symbol. */
static void *trade_for_definer(void *handle, const char *symbol)
{
    if (!handle)
        return NULL;
    void *definer = open_holder(library_function(handle, symbol));
    dlclose(handle);
    return definer;
}

void *library_find(reltap_function member, const char *soname, const char *symbol)
{
    void *handle = trade_for_definer(open_holder(member), symbol);
    return handle ? handle : trade_for_definer(open_loaded(soname), symbol);
}

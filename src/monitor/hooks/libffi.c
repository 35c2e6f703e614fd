#include "monitor/hooks/libffi.h"

#include "base/error.h"
#include "base/sys.h"
#include "patcher/objects/loader.h"

#include <dlfcn.h>
#include <errno.h>

/* `call` is stored last, with release order. Threads that race store the same values. */
static struct libffi loaded;

static int open_library(void)
{
    if (loader_is_stuck())
        return fail_with(ENOENT, "cannot load " LIBFFI_SONAME ": a fork interrupted the loader");
    errno = 0;
    void *handle = dlopen(LIBFFI_SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *prep_cif = handle ? dlsym(handle, "ffi_prep_cif") : NULL;
    void *call = prep_cif ? dlsym(handle, "ffi_call") : NULL;
    if (!call) {
        int code = errno == ENOMEM ? ENOMEM : ENOENT;
        return fail(code, "signature hooks need " LIBFFI_SONAME ": %s", dlerror());
    }
    STORE(loaded.prep_cif, prep_cif, RELAXED);
    STORE(loaded.call, call, RELEASE);
    return 0;
}

int libffi_load(struct libffi *library)
{
    int status = LOAD(loaded.call, ACQUIRE) ? 0 : open_library();
    *library = (struct libffi){LOAD(loaded.prep_cif, RELAXED), LOAD(loaded.call, RELAXED)};
    return status;
}

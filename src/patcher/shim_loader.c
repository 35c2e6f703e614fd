#include "patcher/shim_loader.h"

#include "base/error.h"
#include "base/sys.h"
#include "patcher/objects/loader.h"
#include "patcher/shim/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The shim's file, for a copy of reltap that was linked or bundled without it. */
INTERNAL const char shim_image[], shim_image_end[];

/* In the base namespace wherever we are: glibc crashes on RTLD_GLOBAL in any other. */
static void *open_global(const char *file, int flags)
{
    return dlmopen(LM_ID_BASE, file, RTLD_NOW | RTLD_GLOBAL | flags);
}

static void *open_beside_us(void)
{
    char folder[PATH_MAX], path[PATH_MAX + sizeof SHIM_FILE];
    struct link_map *self;
    Dl_info info;
    /* A program has no origin until the loader has needed it, and dlinfo crashes on that. */
    if (!dladdr1(shim_image, &info, (void **)&self, RTLD_DL_LINKMAP) || !self->l_name[0] ||
        dlinfo(self, RTLD_DI_ORIGIN, folder))
        return NULL;
    snprintf(path, sizeof path, "%s/%s", folder, SHIM_FILE);
    return open_global(path, 0);
}

/* Returns a descriptor, or a negative errno. */
static long write_image(void)
{
    long size = shim_image_end - shim_image;
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < (rlim_t)size)
        return -EFBIG; /* writing would raise SIGXFSZ */
    long file = sys_keep_descriptor(sys2(SYS_memfd_create, (long)SHIM_FILE, MFD_CLOEXEC));
    long written = file < 0 ? file : sys3(SYS_write, file, (long)shim_image, size);
    if (written == size)
        return file;
    if (file >= 0)
        sys2(SYS_close, file, 0);
    return written < 0 ? written : -ENOSPC;
}

static void *open_image(void)
{
    long file = write_image();
    if (file < 0) {
        fail(ENOENT, "there is no " SHIM_FILE ", and no memory file can stand in: %s",
             strerror((int)-file));
        return NULL;
    }
    /* The loader answers for ever to the name that it is given, so this is one that the program
     * will not use for a descriptor of its own. */
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/./././%ld", file);
    struct link_map *map = open_global(path, 0);
    sys2(SYS_close, file, 0);
    if (!map) {
        fail(ENOENT, "there is no " SHIM_FILE ", and the one in memory does not load: %s",
             dlerror());
        return NULL;
    }
    memcpy(map->l_name, SHIM_FILE, sizeof SHIM_FILE); /* a debugger would open its own descriptor */
    return map;
}

void *shim_load(void)
{
    if (!_r_debug.r_ldbase) {
        fail_with(ENOENT, "the program is linked statically, so it has no relocations to hook");
        return NULL;
    }
    if (loader_is_stuck()) {
        fail(ENOENT, "the process was forked during another thread's dlopen or dlclose, so the "
                     "loader can load nothing more");
        return NULL;
    }
    void *shim = open_global(SHIM_FILE, RTLD_NOLOAD);
    if (!shim && ((shim = open_beside_us()) || (shim = open_global(SHIM_FILE, 0)) ||
                  (shim = open_image()))) {
        /* If two copies of reltap have each loaded one at the same time, both use the first. */
        void *first = open_global(SHIM_FILE, RTLD_NOLOAD);
        shim = first ? first : shim;
    }
    loader_vouch_for(shim);
    return shim;
}

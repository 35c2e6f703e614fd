#include "audit/installed.h"

#include <dlfcn.h>
#include <reltap/reltap.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/memory.h"

char *library_folder(void)
{
    Dl_info info;
    char *path = dladdr(reltap_version(), &info) ? realpath(info.dli_fname, NULL) : NULL;
    if (!path)
        return copy_string(".");
    *strrchr(path, '/') = '\0';
    return path;
}

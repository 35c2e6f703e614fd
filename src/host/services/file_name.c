#include "host/services/file_name.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void find_folder(struct file_name *name, const char *chosen)
{
    if (!*chosen)
        chosen = secure_getenv("RELTAP_OUTPUT_DIR");
    struct text folder = text_in(name->folder, sizeof name->folder);
    if ((!chosen || *chosen != '/') && getcwd(name->path, sizeof name->path)) {
        text_add(&folder, name->path);
        text_add(&folder, "/");
    }
    if (chosen && *chosen) {
        text_add(&folder, chosen);
        text_add(&folder, "/");
    }
}

int file_name_init(struct file_name *name, const char *pattern, const char *folder)
{
    name->place = rank_of_self();
    gethostname(name->host, sizeof name->host - 1);
    if (!pattern)
        return 0;
    if (!*pattern)
        return fail_with(EINVAL, "file is empty");
    if (!memccpy(name->pattern, pattern, '\0', sizeof name->pattern))
        return fail_with(EINVAL, "file is too long a name");
    if (*pattern != '/')
        find_folder(name, folder);
    name->is_stream = fnmatch("/@(dev/std|dev/fd/|proc/)*", pattern, FNM_EXTMATCH) == 0;
    return file_name_expand(name);
}

int file_name_expand(struct file_name *name)
{
    struct text text = text_in(name->path, sizeof name->path);
    text_add(&text, name->folder);
    for (const char *at = name->pattern; *at; at++) {
        if (*at != '%' || *++at == '%') {
            text_add(&text, (char[]){*at, '\0'});
        } else if (*at == 'p') {
            text_number(&text, (uint64_t)getpid(), 10, 1);
            name->has_pid = true;
        } else if (*at == 'h') {
            text_add(&text, name->host);
        } else if (*at == 'j') {
            text_add(&text, *name->place.job ? name->place.job : "none");
        } else if (*at == 'r' && name->place.rank < 0) {
            text_add(&text, "none"); /* not 0, or mpirun would overwrite that rank's file */
        } else if (*at == 'r') {
            text_number(&text, (uint64_t)name->place.rank, 10, 1);
        } else {
            return fail_with(EINVAL, "file may hold only %p, %h, %r, %j and %%");
        }
    }
    return text.overflowed ? fail_with(EINVAL, "file is too long a name") : 0;
}

int file_name_standard(const char *pattern)
{
    if (!pattern || fnmatch("@(/dev/stderr|/@(dev|proc/self)/fd/2)", pattern, FNM_EXTMATCH) == 0)
        return STDERR_FILENO;
    bool out = fnmatch("@(-|/dev/stdout|/@(dev|proc/self)/fd/1)", pattern, FNM_EXTMATCH) == 0;
    return out ? STDOUT_FILENO : 0;
}

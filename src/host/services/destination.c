#include "host/services/destination.h"

#include "base/sys.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* O_NONBLOCK: opening a FIFO with no reader would never return. */
enum { ALWAYS = O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK };

void destination_init(struct destination *destination)
{
    destination->file.descriptor = destination->folder.descriptor = -1;
    destination->spare.descriptor = -1;
}

/* `folder` is -1 to go by the whole name. */
static bool locate(const struct destination *destination, int folder, const char *suffix,
                   struct location *location)
{
    struct text path = text_in(location->path, sizeof location->path);
    text_add(&path, folder < 0 ? destination->name.path : basename(destination->name.path));
    text_add(&path, suffix);
    location->folder = folder < 0 ? AT_FDCWD : folder;
    return !path.overflowed;
}

static long open_in(const struct destination *destination, int folder, const char *suffix,
                    int flags, struct location *found)
{
    if (!locate(destination, folder, suffix, found))
        return -ENAMETOOLONG;
    flags |= ALWAYS | (*suffix ? O_NOFOLLOW : 0); /* the user chose no such name */
    return sys_keep_descriptor(
        sys6(SYS_openat, found->folder, (long)found->path, flags, 0666, 0, 0));
}

static void keep(struct kept_file *kept, long descriptor)
{
    if (descriptor < 0)
        return;
    kept_file_copy(kept, (int)descriptor);
    sys2(SYS_close, descriptor, 0);
}

static long open_spare(const struct destination *destination, int folder, struct location *spare)
{
    return locate(destination, folder, ".d", spare)
               ? sys3(SYS_openat, spare->folder, (long)spare->path,
                      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
               : -ENAMETOOLONG;
}

bool destination_find_spare(struct destination *destination)
{
    if (kept_file_get(&destination->spare) < 0)
        keep(&destination->spare, open_spare(destination, -1, &(struct location){0}));
    return sys3(SYS_faccessat, kept_file_get(&destination->spare), (long)".", W_OK) == 0;
}

long destination_open(struct destination *destination, const char *suffix, int flags,
                      struct location *found)
{
    long file = open_in(destination, kept_file_get(&destination->folder), suffix, flags, found);
    if (file >= 0)
        return file;
    struct stat about = {0};
    int kept = kept_file_get(&destination->file);
    if (!*suffix && sys2(SYS_fstat, kept, (long)&about) == 0 && about.st_nlink) {
        sys3(SYS_fcntl, kept, F_SETFL, flags); /* a log is appended to */
        return sys3(SYS_fcntl, kept, F_DUPFD_CLOEXEC, 3);
    }
    return destination_find_spare(destination)
               ? open_in(destination, kept_file_get(&destination->spare), suffix,
                         flags | O_NOFOLLOW, found)
               : file;
}

/* Only a folder that is empty and was made just now is given away. */
static void make_spare(struct destination *destination, int folder, uid_t user)
{
    struct location spare;
    struct stat about = {0};
    if (sys2(SYS_fstat, folder, (long)&about) < 0 || about.st_uid == user ||
        about.st_mode & S_IWOTH || !locate(destination, folder, ".d", &spare))
        return;
    bool is_new = sys3(SYS_mkdirat, folder, (long)spare.path, 0755) == 0;
    long opened = open_spare(destination, folder, &spare);
    if (is_new)
        sys3(SYS_fchown, opened, user, -1);
    keep(&destination->spare, opened);
}

void destination_keep(struct destination *destination, uid_t user, bool is_regular)
{
    struct location location;
    if (kept_file_get(&destination->folder) < 0 && locate(destination, -1, "", &location)) {
        *basename(location.path) = '\0';
        keep(&destination->folder,
             sys3(SYS_openat, AT_FDCWD, (long)location.path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    }
    int folder = kept_file_get(&destination->folder);
    if (!is_regular)
        return;
    if (kept_file_get(&destination->file) < 0)
        keep(&destination->file, open_in(destination, folder, "", O_RDWR, &location));
    if (user && S_ISREG(destination->file.type) && kept_file_get(&destination->spare) < 0)
        make_spare(destination, folder, user);
}

bool destination_holds(const struct destination *destination, int descriptor)
{
    return descriptor == kept_file_get(&destination->file) ||
           descriptor == kept_file_get(&destination->folder) ||
           descriptor == kept_file_get(&destination->spare);
}

void destination_after_fork(struct destination *destination)
{
    if (!destination->name.has_pid)
        return;
    kept_file_close(&destination->file);
    file_name_expand(&destination->name);
}

void destination_close(struct destination *destination)
{
    kept_file_close(&destination->file);
    kept_file_close(&destination->folder);
    kept_file_close(&destination->spare);
}

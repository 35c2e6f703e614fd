#include "monitor/hooks/aliases.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>

/* ---- Aliases with one more argument: a buffer's size, or the version of struct stat ---- */

struct longer {
    struct adapter adapter;
    unsigned extra;                 /* its place */
    size_t (*needs)(const long *w); /* the room that a call needs, or NULL if it is no size */
};

/* A call that may overflow goes on as it came, for libc to judge. */
static bool drop_extra(const struct adapter *adapter, struct frame *frame)
{
    const struct longer *longer = CONTAINER(adapter, struct longer, adapter);
    long *extra = &frame->words[longer->extra];
    if (longer->needs && longer->needs(frame->words) > (size_t)*extra)
        return false;
    memmove(extra, extra + 1, (adapter->words - 1 - longer->extra) * sizeof *extra);
    return true;
}

/* The size is checked already, and the hook may have put in another buffer. Version 0 is the
 * kernel's struct stat, which on these CPUs is libc's too. */
static void restore_extra(struct frame *frame, const reltap_link *link)
{
    const struct longer *longer = link_data(link);
    long *extra = &frame->words[longer->extra];
    frame_load(frame, longer->adapter.words - 1);
    memmove(extra + 1, extra, (longer->adapter.words - 1 - longer->extra) * sizeof *extra);
    *extra = longer->needs ? (long)SIZE_MAX : 0;
    frame_pass_on(frame, link_next(link));
}

static size_t product(size_t a, size_t b)
{
    return __builtin_mul_overflow(a, b, &a) ? SIZE_MAX : a;
}

static size_t second(const long *w)
{
    return (size_t)w[1];
}

static size_t third(const long *w)
{
    return (size_t)w[2];
}

static size_t third_int(const long *w)
{
    return (size_t)(int)w[2];
}

static size_t fourth(const long *w)
{
    return (size_t)w[3];
}

static size_t items(const long *w)
{
    return product((size_t)w[2], (size_t)w[3]);
}

static size_t descriptors(const long *w)
{
    return product((size_t)w[1], sizeof(struct pollfd));
}

static size_t any_path(const long *w)
{
    return PATH_MAX;
}

static size_t source(const long *w)
{
    return strlen((const char *)w[1]) + 1;
}

static size_t both_strings(const long *w)
{
    return strlen((const char *)w[0]) + source(w);
}

static size_t both_bounded(const long *w)
{
    return strlen((const char *)w[0]) + strnlen((const char *)w[1], (size_t)w[2]) + 1;
}

#define LONGER(words, extra, needs) \
    (&(const struct longer){{words, drop_extra, restore_extra}, extra, needs}.adapter)

/* ---- __open_2 and its kin, which have no mode and abort if the flags call for one ---- */

static bool needs_mode(long flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

static bool add_mode(const struct adapter *adapter, struct frame *frame)
{
    frame->words[adapter->words] = 0;
    return !needs_mode(frame->words[adapter->words - 1]);
}

/* The hook may have added flags that need the mode. A file that exists needs none, and so still
 * passes the later hooks, which must hear O_TRUNC. */
static void drop_mode(struct frame *frame, const reltap_link *link)
{
    unsigned words = ((const struct adapter *)link_data(link))->words;
    int folder = words == 3 ? (int)frame->words[0] : AT_FDCWD, saved_errno = errno;
    const char *path = (const char *)frame->words[words - 2];
    int flags = (int)frame->words[words - 1];
    mode_t mode = (mode_t)frame->words[words];
    if (!needs_mode(flags) || (flags & (O_CREAT | O_EXCL)) == O_CREAT) {
        frame->words[words - 1] = flags & ~O_CREAT;
        frame_pass_on(frame, link_next(link));
        if (!needs_mode(flags) || (int)frame->result.word >= 0 || errno != ENOENT)
            return;
    }
    errno = saved_errno;
    frame->result.word = openat(folder, path, flags, mode);
}

#define MODELESS(words) (&(const struct adapter){words, add_mode, drop_mode})

/* ---- The table ---- */

#define LARGE(name)         \
    {                       \
        name,               \
        {                   \
            name "64", NULL \
        }                   \
    }
#define PREFIXED(prefix, name) \
    {                          \
        name,                  \
        {                      \
            prefix name, NULL  \
        }                      \
    }
#define SCAN(name) PREFIXED("__isoc99_", name), PREFIXED("__isoc23_", name)
#define CHECKED(name, words, extra, needs)                \
    {                                                     \
        name,                                             \
        {                                                 \
            "__" name "_chk", LONGER(words, extra, needs) \
        }                                                 \
    }
#define OPEN(name, words)                                   \
    LARGE(name), {name, {"__" name "_2", MODELESS(words)}}, \
    {                                                       \
        name,                                               \
        {                                                   \
            "__" name "64_2", MODELESS(words)               \
        }                                                   \
    }
#define STAT(name, old, words)                          \
    LARGE(name), {name, {old, LONGER(words, 0, NULL)}}, \
    {                                                   \
        name,                                           \
        {                                               \
            old "64", LONGER(words, 0, NULL)            \
        }                                               \
    }

static const struct {
    const char *plain;
    struct alias alias;
} table[] = {
    /* clang-format off */
    OPEN("open", 2), OPEN("openat", 3),
    STAT("stat", "__xstat", 3), STAT("lstat", "__lxstat", 3), STAT("fstat", "__fxstat", 3),
    STAT("fstatat", "__fxstatat", 5),

    LARGE("aio_read"), LARGE("aio_write"), LARGE("creat"), LARGE("fallocate"), LARGE("fcntl"),
    LARGE("fgetpos"), LARGE("fopen"), LARGE("freopen"), LARGE("fseeko"), LARGE("fsetpos"),
    LARGE("fstatfs"), LARGE("fstatvfs"), LARGE("ftello"), LARGE("ftruncate"), LARGE("ftw"),
    LARGE("getrlimit"), LARGE("glob"), LARGE("globfree"), LARGE("lio_listio"), LARGE("lockf"),
    LARGE("lseek"), LARGE("mkostemp"), LARGE("mkostemps"), LARGE("mkstemp"), LARGE("mkstemps"),
    LARGE("mmap"), LARGE("nftw"), LARGE("posix_fadvise"), LARGE("posix_fallocate"), LARGE("pread"),
    LARGE("preadv"), LARGE("prlimit"), LARGE("pwrite"), LARGE("pwritev"), LARGE("readdir"),
    LARGE("scandir"), LARGE("sendfile"), LARGE("setrlimit"), LARGE("statfs"), LARGE("statvfs"),
    LARGE("tmpfile"), LARGE("truncate"),
    {"preadv2", {"preadv64v2", NULL}}, {"pwritev2", {"pwritev64v2", NULL}},
    {"readdir_r", {"readdir64_r", NULL}}, {"longjmp", {"__longjmp_chk", NULL}},

    SCAN("scanf"), SCAN("fscanf"), SCAN("sscanf"), SCAN("vscanf"), SCAN("vfscanf"), SCAN("vsscanf"),
    PREFIXED("__isoc23_", "strtol"), PREFIXED("__isoc23_", "strtoul"),
    PREFIXED("__isoc23_", "strtoll"), PREFIXED("__isoc23_", "strtoull"),

    CHECKED("read", 4, 3, third), CHECKED("pread", 5, 4, third),
    {"pread", {"__pread64_chk", LONGER(5, 4, third)}},
    CHECKED("recv", 5, 3, third), CHECKED("recvfrom", 7, 3, third),
    CHECKED("fread", 5, 1, items), CHECKED("fread_unlocked", 5, 1, items),
    CHECKED("fgets", 4, 1, third_int), CHECKED("fgets_unlocked", 4, 1, third_int),
    CHECKED("poll", 4, 3, descriptors), CHECKED("ppoll", 5, 4, descriptors),
    CHECKED("readlink", 4, 3, third), CHECKED("readlinkat", 5, 4, fourth),
    CHECKED("getcwd", 3, 2, second), CHECKED("realpath", 3, 2, any_path),
    CHECKED("gethostname", 3, 2, second), CHECKED("getlogin_r", 3, 2, second),
    CHECKED("confstr", 4, 3, third), CHECKED("ttyname_r", 4, 3, third),
    CHECKED("memcpy", 4, 3, third), CHECKED("memmove", 4, 3, third),
    CHECKED("mempcpy", 4, 3, third), CHECKED("memset", 4, 3, third),
    CHECKED("explicit_bzero", 3, 2, second),
    CHECKED("strcpy", 3, 2, source), CHECKED("stpcpy", 3, 2, source),
    CHECKED("strncpy", 4, 3, third), CHECKED("stpncpy", 4, 3, third),
    CHECKED("strcat", 3, 2, both_strings), CHECKED("strncat", 4, 3, both_bounded),
    /* clang-format on */
};

size_t aliases_of(const char *name, struct alias found[MAX_ALIASES])
{
    const char *plain = name;
    size_t count = 0;
    for (size_t i = 0; i < COUNT(table) && !count; i++)
        if (!table[i].alias.adapter && !strcmp(table[i].alias.name, name))
            found[count++] = (struct alias){plain = table[i].plain, NULL};
    for (size_t i = 0; i < COUNT(table) && count < MAX_ALIASES; i++)
        if (!strcmp(table[i].plain, plain) && strcmp(table[i].alias.name, name) != 0)
            found[count++] = table[i].alias;
    return count;
}

#include "monitor/sources/reloc.h"

#include "monitor/sources/direct.h"
#include "monitor/sources/files.h"
#include "monitor/sources/forward.h"
#include "patcher/patcher.h"
#include "patcher/sites.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

/* For a function with the arguments of the system call whose number is link->data. */
static bool on_call(long arguments[7], const reltap_link *link, void *caller)
{
    struct call call = call_of((long)link->data, arguments, caller);
    arguments[0] = forward(&call, site_serving(link->next), link, arguments);
    return true;
}

/* link->data is the brk that this sbrk calls, if it is libc's. */
static bool on_sbrk(long arguments[7], const reltap_link *link, void *caller)
{
    const struct site *site = site_serving(link->data);
    const long as_brk[6] = {site ? 0 : sys2(SYS_brk, 0, 0) + arguments[0]};
    struct call call = call_of(SYS_brk, as_brk, caller);
    arguments[0] = forward(&call, site, link, arguments);
    return true;
}

static void *bind_sbrk(const struct hook *hook, void *original)
{
    const struct object *object = objects_at(original);
    return object && object->is_libc ? image_function_named(&object->image, "brk") : NULL;
}

static bool on_syscall(long arguments[7], const reltap_link *link, void *caller)
{
    long number = (int)arguments[0];
    bool memory = call_is_memory(number);
    if (!memory && !files_call_may_cut(number))
        return false;
    struct call call = call_of(number, arguments + 1, caller);
    if (memory)
        arguments[0] = forward(&call, site_serving(link->next), link, arguments);
    else
        files_before(&call);
    return memory;
}

static bool on_file_call(long arguments[7], const reltap_link *link, void *caller)
{
    struct call call = call_of((long)link->data, arguments, caller);
    if (call.number == SYS_fallocate && site_serving(link->next))
        return on_call(arguments, link, caller);
    files_before(&call);
    return false;
}

/* The functions that open a file by path, told apart by link->data. */
enum opener { BY_OPEN, BY_CREAT, BY_FOPEN, BY_SHM_OPEN };

static bool on_open(long arguments[7], const reltap_link *link, void *caller)
{
    const char *path = (const char *)arguments[0];
    enum opener opener = (enum opener)(long)link->data;
    int flags = opener == BY_CREAT ? O_TRUNC : (int)arguments[1];
    if (opener == BY_FOPEN) {
        const char *mode = (const char *)arguments[1];
        flags = mode && *mode == 'w' ? O_TRUNC : 0;
    }
    char shared[sizeof "/dev/shm/" + NAME_MAX] = "/dev/shm/";
    if (opener == BY_SHM_OPEN && flags & O_TRUNC)
        path = strncat(shared, path + strspn(path, "/"), NAME_MAX);
    struct call call = call_of(SYS_openat, arguments, caller);
    files_opening(&call, AT_FDCWD, path, flags);
    return false;
}

#define HOOK(name, hook_function, hook_words, hook_flags, value)                               \
    {                                                                                          \
        .symbol = (name), .function = (reltap_function)(hook_function), .words = (hook_words), \
        .priority = PRIORITY_LAST, .owner = "reltap", .flags = HOOK_INSIST | (hook_flags),     \
        .data = (void *)(long)(value)                                                          \
    }

static struct hook hooks[] = {
    HOOK("munmap", direct_munmap, 2, HOOK_UNLISTED, 0),
    HOOK("madvise", direct_madvise, 3, HOOK_UNLISTED, 0),
    HOOK("mmap", on_call, HOOK_GATE, HOOK_UNLISTED, SYS_mmap),
    HOOK("mmap64", on_call, HOOK_GATE, HOOK_UNLISTED, SYS_mmap),
    HOOK("mremap", on_call, HOOK_GATE, HOOK_UNLISTED, SYS_mremap),
    HOOK("brk", on_call, HOOK_GATE, HOOK_UNLISTED, SYS_brk),
    HOOK("shmat", on_call, HOOK_GATE, HOOK_UNLISTED, SYS_shmat),
    HOOK("shmdt", on_call, HOOK_GATE, HOOK_UNLISTED, SYS_shmdt),
    {.symbol = "sbrk", BUILT_IN_HOOK(on_sbrk, HOOK_GATE), .bind = bind_sbrk},
    HOOK("process_madvise", on_call, HOOK_GATE, 0, CALL_PROCESS_MADVISE),
    HOOK("remap_file_pages", on_call, HOOK_GATE, 0, SYS_remap_file_pages),
    HOOK("ftruncate", on_call, HOOK_GATE, 0, SYS_ftruncate),
    HOOK("ftruncate64", on_call, HOOK_GATE, 0, SYS_ftruncate),
    HOOK("truncate", on_call, HOOK_GATE, 0, SYS_truncate),
    HOOK("truncate64", on_call, HOOK_GATE, 0, SYS_truncate),
    HOOK("syscall", on_syscall, HOOK_GATE, 0, 0),
    HOOK("fallocate", on_file_call, HOOK_GATE, 0, SYS_fallocate),
    HOOK("fallocate64", on_file_call, HOOK_GATE, 0, SYS_fallocate),
    HOOK("openat", on_file_call, HOOK_GATE, 0, SYS_openat),
    HOOK("openat64", on_file_call, HOOK_GATE, 0, SYS_openat),
    HOOK("__openat_2", on_file_call, HOOK_GATE, 0, SYS_openat),
    HOOK("__openat64_2", on_file_call, HOOK_GATE, 0, SYS_openat),
    HOOK("open", on_open, HOOK_GATE, 0, BY_OPEN),
    HOOK("open64", on_open, HOOK_GATE, 0, BY_OPEN),
    HOOK("__open_2", on_open, HOOK_GATE, 0, BY_OPEN),
    HOOK("__open64_2", on_open, HOOK_GATE, 0, BY_OPEN),
    HOOK("creat", on_open, HOOK_GATE, 0, BY_CREAT),
    HOOK("creat64", on_open, HOOK_GATE, 0, BY_CREAT),
    HOOK("fopen", on_open, HOOK_GATE, 0, BY_FOPEN),
    HOOK("fopen64", on_open, HOOK_GATE, 0, BY_FOPEN),
    HOOK("freopen", on_open, HOOK_GATE, 0, BY_FOPEN),
    HOOK("freopen64", on_open, HOOK_GATE, 0, BY_FOPEN),
    HOOK("shm_open", on_open, HOOK_GATE, 0, BY_SHM_OPEN),
};

int reloc_set(bool wanted)
{
    int result = 0;
    for (size_t i = 0; i < COUNT(hooks) && !result; i++)
        result = hook_set(&hooks[i], wanted);
    return result;
}

bool reloc_is_rivals_target(const char *symbol)
{
    for (size_t i = 0; i < COUNT(hooks); i++)
        if (!strcmp(hooks[i].symbol, symbol))
            return hooks[i].flags & HOOK_UNLISTED;
    return false;
}

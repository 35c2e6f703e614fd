#include "monitor/sources/reloc.h"

#include "monitor/events/dispatch.h"
#include "monitor/sources/files.h"
#include "monitor/sources/kernel.h"
#include "patcher/patcher.h"
#include "patcher/sites.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

typedef long any_fn(long, long, long, long, long, long, long);

static long call_next(const reltap_link *link, const long *a)
{
    return ((any_fn *)link->next)(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
}

static long with_errno(long result)
{
    if (likely(!sys_failed(result)))
        return result;
    errno = (int)-result;
    return -1;
}

static struct call call_of(long number, const long *arguments, const void *caller)
{
    return (struct call){
        .number = number, .arguments = arguments, .caller = caller, .source = RELTAP_SOURCE_RELOC};
}

/* Calls the next function, which gets `passed`, and sees that `call` is reported once. If it is
 * sure to reach a site, the site does that. Otherwise there may be a site further on, behind
 * another hooker, and twice is better than never. */
static long forward(struct call *call, const struct site *site, const reltap_link *link,
                    const long *passed)
{
    if (site) {
        struct thread *self = thread_self();
        self->caller = call->caller;
        long result = call_next(link, passed);
        self->caller = NULL;
        return result;
    }
    call_before(call);
    long result = call_next(link, passed);
    /* Of an int only the lower half counts, and no mapping's address ends as -1 does. */
    call_after(call, (int)result == -1 ? -1 : call->number == SYS_munmap ? 0 : result);
    return result;
}

/* libc's munmap and madvise do nothing but make the system call, so where that function is next
 * and untouched, making it here saves the site from saving every register. */
static long forward_plain(struct call *call, const reltap_link *link)
{
    const struct site *site = site_serving(link->next);
    if (!site || !sites_lie_near(link->next, 1)) /* another libc has another errno */
        return forward(call, site, link, call->arguments);
    call_before(call);
    long result = site_call(site, call->arguments);
    call_after(call, result);
    return with_errno(result);
}

/* munmap with one subscriber, no kernel source and no other hooker. `function` is stored last and
 * cleared first. A thread that reads a mixture is racing with subscribe, and owes it nothing. */
static struct {
    const void *function;
    uint64_t head;
    reltap_subscription *only;
} shortcut;

__attribute__((noinline)) static int unmap_in_general(uintptr_t start, size_t length,
                                                      const reltap_link *link, void *caller)
{
    const long arguments[7] = {(long)start, (long)length};
    struct call call = call_of(SYS_munmap, arguments, caller);
    return (int)forward_plain(&call, link);
}

__attribute__((noinline, cold)) static int unmap_failed(long result)
{
    return (int)with_errno(result);
}

static inline int unmap(uintptr_t start, size_t length)
{
    long result = sys2(SYS_munmap, (long)start, (long)length);
    return likely(!result) ? (int)result : unmap_failed(result);
}

__attribute__((noinline)) static int unmap_watched(uintptr_t start, size_t length,
                                                   const reltap_link *link, void *caller,
                                                   reltap_subscription *to)
{
    struct thread *self = this_thread;
    if (unlikely(!self))
        return unmap_in_general(start, length, link, caller);
    const reltap_event event = {.size = sizeof event,
                                .type = RELTAP_EVENT_RELEASE,
                                .cause = RELTAP_CAUSE_MUNMAP,
                                .source = RELTAP_SOURCE_RELOC,
                                .flags = RELTAP_FLAG_IN_ALLOCATOR,
                                .address = (void *)start,
                                .length = length,
                                .caller = caller};
    int saved_errno = *self->errno_at;
    deliver_to(to, self, RELTAP_EVENT_RELEASE, &event);
    *self->errno_at = saved_errno;
    return unmap((uintptr_t)event.address, event.length);
}

static int on_munmap(uintptr_t start, size_t length, const reltap_link *link, void *caller)
{
    const void *next = (const void *)link->next;
    uint64_t head;
    memcpy(&head, next, sizeof head);
    uintptr_t end = start + length;
    if (unlikely(next != LOAD(shortcut.function, ACQUIRE) || head != LOAD(shortcut.head, RELAXED) ||
                 (start | length) & page_mask || end <= start))
        return unmap_in_general(start, length, link, caller);
    reltap_subscription *only = LOAD(shortcut.only, RELAXED);
    if (ranges_may_overlap(&only->watches, start, end))
        return unmap_watched(start, length, link, caller, only);
    return unmap(start, length);
}

static int on_madvise(long start, long length, long advice, const reltap_link *link, void *caller)
{
    const long arguments[7] = {start, length, advice};
    struct call call = call_of(SYS_madvise, arguments, caller);
    return (int)forward_plain(&call, link);
}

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
    return object && object_is_libc(object) ? image_function_named(&object->image, "brk") : NULL;
}

static bool on_syscall(long arguments[7], const reltap_link *link, void *caller)
{
    long number = (int)arguments[0];
    bool memory = call_is_memory(number);
    if (!memory && !files_call_may_cut(number))
        return false;
    struct call call = call_of(number, arguments + 1, caller);
    if (memory)
        arguments[0] = forward(&call, NULL, link, arguments);
    else
        files_before(&call);
    return memory;
}

static bool on_file_call(long arguments[7], const reltap_link *link, void *caller)
{
    struct call call = call_of((long)link->data, arguments, caller);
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
    HOOK("munmap", on_munmap, 2, HOOK_UNLISTED, 0),
    HOOK("madvise", on_madvise, 3, HOOK_UNLISTED, 0),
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

void reloc_set_shortcut(bool allowed)
{
    STORE(shortcut.function, NULL, SEQ_CST);
    uint64_t set = listeners_to(RELTAP_EVENT_RELEASE);
    const struct object *libc = objects_libc();
    if (!allowed || !set || set & (set - 1) || !libc || kernel_is_running())
        return;
    const struct site *site = site_serving(image_function_named(&libc->image, "munmap"));
    if (!site || site->below)
        return;
    STORE(shortcut.head, site->head, RELAXED);
    STORE(shortcut.only, first_of(set), RELAXED);
    STORE(shortcut.function, site->function, RELEASE);
}

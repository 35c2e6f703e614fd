/* The `reloc` source: hooks on the functions that release memory. */
#include "monitor/sources/bare_forks.h"
#include "monitor/sources/file_cuts.h"
#include "monitor/sources/intercept.h"
#include "monitor/sources/selftest.h"
#include "monitor/sources/source.h"
#include "patcher/lock.h"
#include "patcher/patcher.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static bool running;
static unsigned failed; /* the ways that the last test did not hear */

/* The whole of a gate that passes its call on, as the system call `number` with the words `as`. */
static bool pass_as(long number, const long *as, long arguments[7], const reltap_link *link,
                    void *caller)
{
    arguments[0] = intercept_at_hook(number, as, arguments, link, caller);
    return true;
}

/* For a function with the arguments of the system call whose number is link->data. */
static bool on_call(long arguments[7], const reltap_link *link, void *caller)
{
    return pass_as((long)link_data(link), arguments, arguments, link, caller);
}

/* The same for the two frequent calls, with no gate to save every register. */
static long on_short_call(long a, long b, long c, const reltap_link *link, void *caller)
{
    const long arguments[7] = {a, b, c};
    return intercept_at_hook((long)link_data(link), arguments, arguments, link, caller);
}

static bool on_sbrk(long arguments[7], const reltap_link *link, void *caller)
{
    return arguments[0] &&
           pass_as(SYS_brk, (long[6]){sys2(SYS_brk, 0, 0) + arguments[0]}, arguments, link, caller);
}

static bool adds_filter(long number, const long *a)
{
    return (number == SYS_prctl && (int)a[0] == PR_SET_SECCOMP && a[2]) ||
           (number == SYS_seccomp && (int)a[0] == SECCOMP_SET_MODE_FILTER && a[2]);
}

/* It counts from before the call, since a filter can take effect on every thread at once. */
static bool pass_filter(long a[7], const reltap_link *link)
{
    long (*next)(long, long, long, long, long, long, long) = (void *)link_next(link);
    ADD(sys_sandboxed, 1, SEQ_CST);
    a[0] = next(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    if ((int)a[0] == -1)
        ADD(sys_sandboxed, -1, SEQ_CST);
    return true;
}

static bool on_prctl(long arguments[7], const reltap_link *link, void *caller)
{
    return adds_filter(SYS_prctl, arguments) && pass_filter(arguments, link);
}

static bool on_openat(long arguments[7], const reltap_link *link, void *caller)
{
    return flags_truncate((int)arguments[2]) && on_call(arguments, link, caller);
}

static bool pass_open(const void *path, long flags, long arguments[7], const reltap_link *link,
                      void *caller)
{
    return flags_truncate((int)flags) &&
           pass_as(SYS_openat, (long[6]){AT_FDCWD, (long)path, flags}, arguments, link, caller);
}

static bool on_syscall(long arguments[7], const reltap_link *link, void *caller)
{
    long number = (int)arguments[0];
    if (adds_filter(number, arguments + 1))
        return pass_filter(arguments, link);
    if (syscall_forks(number, arguments + 1))
        return on_bare_fork(arguments, link, caller);
#ifdef SYS_open
    if (number == SYS_creat || number == SYS_open)
        return pass_open((const void *)arguments[1], number == SYS_open ? arguments[2] : O_TRUNC,
                         arguments, link, caller);
#endif
    return (call_is_memory(number) || number == SYS_openat || number == SYS_openat2) &&
           pass_as(number, arguments + 1, arguments, link, caller);
}

static bool on_creat(long arguments[7], const reltap_link *link, void *caller)
{
    return pass_open((const void *)arguments[0], O_TRUNC, arguments, link, caller);
}

static bool on_open(long arguments[7], const reltap_link *link, void *caller)
{
    return pass_open((const void *)arguments[0], arguments[1], arguments, link, caller);
}

/* An `x` makes the call fail if the file exists. libc looks no further than seven letters. */
static bool mode_truncates(const char *mode)
{
    return mode && *mode == 'w' && !memchr(mode, 'x', strnlen(mode, 7));
}

static bool on_fopen(long arguments[7], const reltap_link *link, void *caller)
{
    return mode_truncates((const char *)arguments[1]) && on_creat(arguments, link, caller);
}

/* With no path, it opens the stream's own file again, as libc does: through /proc. */
static bool on_freopen(long arguments[7], const reltap_link *link, void *caller)
{
    if (arguments[0] || !mode_truncates((const char *)arguments[1]))
        return on_fopen(arguments, link, caller);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", ((FILE *)arguments[2])->_fileno);
    return pass_open(path, O_TRUNC, arguments, link, caller);
}

static bool on_shm_open(long arguments[7], const reltap_link *link, void *caller)
{
    const char *name = (const char *)arguments[0];
    char path[sizeof "/dev/shm/" + NAME_MAX] = "/dev/shm/";
    return pass_open(strncat(path, name + strspn(name, "/"), NAME_MAX), arguments[1] | O_NOFOLLOW,
                     arguments, link, caller);
}

#define HOOK(name, gate, hook_flags, number)                                       \
    {                                                                              \
        .symbol = (name), .function = (reltap_function)(gate), .words = HOOK_GATE, \
        .priority = PRIORITY_LAST, .owner = "reltap", .flags = (hook_flags),       \
        .data = (void *)(long)(number)                                             \
    }

/* The functions that are not simply one of the memory_calls. Those that open a file have no site:
 * they are cancellation points, so libc's own code for them is left alone. */
static struct hook hooks[] = {
    {.symbol = "sbrk", BUILT_IN_HOOK(on_sbrk, HOOK_GATE)},
    HOOK("syscall", on_syscall, 0, 0),
    HOOK("prctl", on_prctl, 0, 0),
    HOOK("_Fork", on_bare_fork, 0, 0),
    HOOK("clone", on_clone, 0, 0),
    HOOK("openat", on_openat, 0, SYS_openat),
    HOOK("openat64", on_openat, 0, SYS_openat),
    HOOK("__openat_2", on_openat, 0, SYS_openat),
    HOOK("__openat64_2", on_openat, 0, SYS_openat),
    HOOK("openat2", on_call, 0, SYS_openat2),
    HOOK("open", on_open, 0, 0),
    HOOK("open64", on_open, 0, 0),
    HOOK("__open_2", on_open, 0, 0),
    HOOK("__open64_2", on_open, 0, 0),
    HOOK("creat", on_creat, 0, 0),
    HOOK("creat64", on_creat, 0, 0),
    HOOK("fopen", on_fopen, 0, 0),
    HOOK("fopen64", on_fopen, 0, 0),
    HOOK("freopen", on_freopen, 0, 0),
    HOOK("freopen64", on_freopen, 0, 0),
    HOOK("shm_open", on_shm_open, 0, 0),
};
static struct hook call_hooks[MEMORY_CALLS][2];

static int set_call_hook(struct hook *hook, const struct memory_call *call, const char *name)
{
    if (name && !hook->symbol) {
        struct hook made =
            HOOK(name, on_call, call->flags & CALL_OVERWRITTEN ? HOOK_UNLISTED : 0, call->number);
        if (call->number == SYS_munmap || call->number == SYS_madvise)
            made.function = (reltap_function)on_short_call, made.words = 3;
        *hook = made;
    }
    return name ? hook_set(hook, running) : 0;
}

static int set(const struct demand *demand)
{
    int result = 0;
    running = demand->sources;
    failed = running ? failed : 0;
    for (size_t i = 0; i < MEMORY_CALLS && !result; i++) {
        const struct memory_call *call = &memory_calls[i];
        if (!(result = set_call_hook(&call_hooks[i][0], call, call->name)))
            result = set_call_hook(&call_hooks[i][1], call, call->other_name);
    }
    for (size_t i = 0; i < COUNT(hooks) && !result; i++)
        result = hook_set(&hooks[i], running);
    return result;
}

/* Even with sites, an object that is not hooked can make calls through syscall() unseen. */
static unsigned hears(const char **why_not)
{
    if ((*why_not = patcher_problem()) || !running)
        return 0;
    *why_not =
        failed ? "another interposer holds our slots, or no memory is left to test them" : NULL;
    return (RELTAP_WAY_IMPORTED | RELTAP_WAY_FILE) & ~failed;
}

static bool hears_unmap(void)
{
    void *page = sys_map(page_size());
    if (!page)
        return false;
    selftest_expect(page);
    if (patcher_shim()->munmap(page, page_size()))
        sys_unmap(page, page_size());
    return selftest_heard(EARLY_SOURCES);
}

/* Where no file can be made, the hooks that pass the other test are all there is to go by. */
static bool hears_truncation(void)
{
    struct rlimit limit = {0};
    long size = (long)page_size(), file = -1, page = -1;
    if (!LOAD(sys_sandboxed, RELAXED) && !getrlimit(RLIMIT_FSIZE, &limit) &&
        limit.rlim_cur >= page_size()) /* or growing the file would raise SIGXFSZ */
        file = sys2(SYS_memfd_create, (long)"reltap-selftest", MFD_CLOEXEC);
    if (file >= 0 && !sys2(SYS_ftruncate, file, size))
        page = mappings_own_call(SYS_mmap, (long[6]){0, size, PROT_READ, MAP_SHARED, file});
    bool heard = true;
    if (!sys_failed(page)) {
        selftest_expect((void *)page);
        patcher_shim()->ftruncate((int)file, 0);
        heard = selftest_heard(EARLY_SOURCES);
        mappings_own_call(SYS_munmap, (long[6]){page, size});
    }
    if (file >= 0)
        sys2(SYS_close, file, 0);
    return heard;
}

static void test(void)
{
    if (running)
        failed =
            (hears_unmap() ? 0 : RELTAP_WAY_IMPORTED) | (hears_truncation() ? 0 : RELTAP_WAY_FILE);
}

const struct source reloc_source = {
    .name = "reloc", .bit = RELTAP_SOURCE_RELOC, .set = set, .hears = hears, .test = test};

#include "monitor/sources/userfault.h"

#include "base/kernel.h"
#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static int descriptor = -1;
static ino_t identity;
static long owner; /* the process whose memory the descriptor acts on */
static void *spare;
static bool checks_owner;

static ino_t identity_of(long file)
{
    struct stat status = {0};
    sys2(SYS_fstat, file, (long)&status);
    return status.st_ino;
}

int userfault_file(void)
{
    return LOAD(descriptor, ACQUIRE);
}

bool userfault_is_ours(void)
{
    int file = userfault_file();
    return file >= 0 && identity_of(file) == identity;
}

bool userfault_is_inherited(void)
{
    return sys2(SYS_getpid, 0, 0) != LOAD(owner, RELAXED);
}

bool userfault_checks_owner(void)
{
    return LOAD(checks_owner, RELAXED);
}

long userfault_control(unsigned long request, void *argument)
{
    return userfault_is_inherited()
               ? -ECHILD
               : sys3(SYS_ioctl, userfault_file(), (long)request, (long)argument);
}

long userfault_probe(void)
{
    struct uffdio_writeprotect request = {{(uintptr_t)userfault_spare_page(), page_size()}, 0};
    return userfault_control(UFFDIO_WRITEPROTECT, &request);
}

void *userfault_spare_page(void)
{
    return LOAD(spare, RELAXED);
}

void userfault_discard_spare_page(void)
{
    sys2(SYS_munlock, (long)spare, (long)page_size()); /* mlockall would make it fail */
    sys3(SYS_madvise, (long)spare, (long)page_size(), MADV_DONTNEED);
}

void userfault_close(void)
{
    bool ours = userfault_is_ours();
    int file = __atomic_exchange_n(&descriptor, -1, __ATOMIC_ACQ_REL);
    if (ours)
        sys2(SYS_close, file, 0);
}

static long open_with(uint64_t features)
{
    long file = sys2(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY, 0);
    if (file == -EINVAL)
        file = sys2(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK, 0);
    file = sys_keep_descriptor(file);
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    long result = file < 0 ? file : sys3(SYS_ioctl, file, (long)UFFDIO_API, (long)&api);
    if (result && file >= 0)
        sys2(SYS_close, file, 0);
    return result ? result : file;
}

static int register_spare(long file)
{
    if (!spare)
        STORE(spare, sys_map(page_size()), RELAXED);
    /* Unusual flags keep it a mapping of its own, which is never unregistered with a neighbour. */
    sys3(SYS_madvise, (long)spare, (long)page_size(), MADV_DONTDUMP);
    sys3(SYS_madvise, (long)spare, (long)page_size(), MADV_RANDOM);
    struct uffdio_register request = {{(uintptr_t)spare, page_size()}, UFFDIO_REGISTER_MODE_WP, 0};
    return spare ? (int)sys3(SYS_ioctl, file, (long)UFFDIO_REGISTER, (long)&request) : -ENOMEM;
}

/* Leaves the spare page as it was, or unregistered. */
static bool refuses_to_steal(void)
{
    long thief = open_with(0);
    struct uffdio_range range = {(uintptr_t)spare, page_size()};
    bool refused = thief >= 0 && sys3(SYS_ioctl, thief, (long)UFFDIO_UNREGISTER, (long)&range);
    if (thief >= 0)
        sys2(SYS_close, thief, 0);
    return refused;
}

int userfault_open(const char **what)
{
    const uint64_t events =
        UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
    long file = open_with(events | UFFD_FEATURE_WP_ASYNC);
    if (file == -EINVAL)
        file = open_with(events);
    *what = file == -EMFILE || file == -ENFILE || file == -ENOMEM
                ? "cannot open a userfaultfd"
                : "userfaultfd is denied (allow it in the seccomp profile)";
    if (file < 0)
        return (int)file;
    int error = register_spare(file);
    if (error == -EBUSY) { /* a child's copy of an earlier descriptor still holds the page */
        STORE(spare, NULL, RELAXED);
        error = register_spare(file);
    }
    STORE(checks_owner, !error && refuses_to_steal(), RELAXED);
    if (error || (error = register_spare(file))) {
        *what = error == -ENOMEM ? "cannot map a page"
                                 : "userfaultfd cannot write-protect (aarch64 needs Linux 6.10)";
        sys2(SYS_close, file, 0);
        return error;
    }
    identity = identity_of(file);
    STORE(owner, sys2(SYS_getpid, 0, 0), RELAXED);
    STORE(descriptor, (int)file, RELEASE);
    return 0;
}

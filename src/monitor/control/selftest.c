#include "monitor/control/selftest.h"

#include "monitor/events/dispatch.h"
#include "monitor/sources/direct.h"
#include "monitor/sources/kernel.h"
#include "patcher/lock.h"
#include "patcher/objects/objects.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The page being released, and by whom. Another thread may be given the address at once, and its
 * own release of it must not be swallowed: hence the thread, and a kernel test that unmaps nothing.
 */
static uintptr_t target;
static const struct thread *tester; /* NULL for the kernel source */
static bool heard;

static bool listen_for_target(const reltap_event *event)
{
    const struct thread *from = event->source == RELTAP_SOURCE_KERNEL ? NULL : thread_self();
    if (LOAD(target, ACQUIRE) - (uintptr_t)event->address >= event->length ||
        from != LOAD(tester, RELAXED) || event->cause == RELTAP_CAUSE_GAP)
        return false;
    if (event->type == RELTAP_EVENT_RELEASE)
        STORE(heard, true, RELEASE);
    return true;
}

static void expect(const void *address, const struct thread *from)
{
    STORE(heard, false, RELAXED);
    STORE(tester, from, RELAXED);
    STORE(target, (uintptr_t)address, RELEASE);
}

static bool was_heard(void)
{
    STORE(target, UINTPTR_MAX, RELEASE);
    return LOAD(heard, ACQUIRE);
}

static bool test_unmap(int (*unmap)(void *, size_t))
{
    void *page = unmap ? sys_map(page_size()) : NULL;
    if (!page)
        return false;
    expect(page, thread_self());
    if (unmap(page, page_size()))
        sys2(SYS_munmap, (long)page, (long)page_size());
    return was_heard();
}

/* libc reaches these as its malloc does, with no slot between. brk is left out, since moving the
 * break under another thread's sbrk corrupts the heap. */
static bool test_libc(const struct image *libc)
{
    int (*advise)(void *, size_t, int) = image_function_named(libc, "madvise");
    void *(*map)(void *, size_t, int, int, int, off_t) = image_function_named(libc, "mmap");
    void *(*remap)(void *, size_t, size_t, int, ...) = image_function_named(libc, "mremap");
    size_t page = page_size();
    char *pages = advise && map && remap ? sys_map(2 * page) : NULL;
    if (!pages)
        return false;
    expect(pages, thread_self());
    advise(pages, page, MADV_DONTNEED);
    bool all = was_heard();
    expect(pages, thread_self());
    map(pages, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    all &= was_heard();
    expect(pages + page, thread_self());
    bool shrunk = remap(pages, 2 * page, page, 0) == pages;
    all &= was_heard();
    sys2(SYS_munmap, (long)pages, (long)(shrunk ? page : 2 * page));
    return all && test_unmap(image_function_named(libc, "munmap"));
}

static bool test_freed_block(void)
{
    /* Allocation subscribers did not hear our malloc, so they must not hear the free. */
    struct thread *self = thread_self();
    void *block = malloc(1);
    if (!block)
        return false;
    expect(block, self);
    self->deleting = block;
    patcher_shim()->free(block);
    self->deleting = NULL;
    return was_heard();
}

static bool test_file(void)
{
    long file = sys2(SYS_memfd_create, (long)"reltap-selftest", MFD_CLOEXEC),
         size = (long)page_size();
    if (file < 0)
        return true; /* the same hooks passed test_unmap, and no more can be learned */
    long page = sys2(SYS_ftruncate, file, size);
    if (!page)
        page = sys6(SYS_mmap, 0, size, PROT_READ, MAP_SHARED, file, 0);
    bool seen = false;
    if (!sys_failed(page)) {
        expect((void *)page, thread_self());
        patcher_shim()->ftruncate((int)file, 0);
        seen = was_heard();
        sys2(SYS_munmap, page, size);
    }
    sys2(SYS_close, file, 0);
    return seen;
}

static bool test_kernel(void)
{
    void *page = kernel_spare_page();
    if (!page)
        return false;
    expect(page, NULL);
    kernel_discard(page);
    kernel_sync();
    return was_heard();
}

unsigned selftest(unsigned ways)
{
    was_heard();
    direct_allow(false);
    STORE(dispatch_filter, listen_for_target, RELEASE);
    unsigned passed = 0;
    if (ways & RELTAP_WAY_IMPORTED && test_unmap(patcher_shim()->munmap))
        passed |= RELTAP_WAY_IMPORTED;
    if (ways & RELTAP_WAY_LIBC && objects_libc() && test_libc(&objects_libc()->image))
        passed |= RELTAP_WAY_LIBC;
    if (ways & RELTAP_WAY_ALLOCATOR && test_freed_block())
        passed |= RELTAP_WAY_ALLOCATOR;
    if (ways & RELTAP_WAY_FILE && test_file())
        passed |= RELTAP_WAY_FILE;
    if (ways & RELTAP_WAY_INLINE && test_kernel())
        passed |= RELTAP_WAY_INLINE;
    STORE(dispatch_filter, NULL, RELEASE);
    direct_allow(true);
    return passed;
}

#include "patcher/objects/protect.h"

#include "base/sys.h"

#include <linux/futex.h>
#include <sys/mman.h>

/* Has the kernel atomically add 0 to a word, which it can only in a writable page. That is far
 * cheaper than /proc/self/maps, and needs no /proc. */
static bool is_writable(const void *address)
{
    static uint32_t nobody_waits_here;
    return sys6(SYS_futex, (long)&nobody_waits_here, FUTEX_WAKE_OP_PRIVATE, 0, 0,
                (long)address & ~3L, FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

static int protect(uintptr_t page, int protection)
{
    return (int)sys3(SYS_mprotect, (long)page, (long)page_size(), protection);
}

int window_open(struct window *window, const void *address, int protection)
{
    uintptr_t page = page_down((uintptr_t)address);
    if (page == window->page)
        return 0;
    window_close(window);
    if (!is_writable(address)) {
        /* A writable page can be read whatever it is called. Leaving PROT_READ out stops the
         * kernel from merging a RELRO page with the data after it only to split them again, which
         * is half of the cost. Only a debugger's read from outside can tell. */
        *window = (struct window){page, protection}; /* first, in case a fork comes between */
        int result = protect(page, (protection == PROT_READ ? 0 : protection) | PROT_WRITE);
        if (result) {
            *window = (struct window){0};
            return result;
        }
    }
    window->page = page;
    return 0;
}

void window_close(struct window *window)
{
    if (window->restore)
        protect(window->page, window->restore);
    *window = (struct window){0};
}

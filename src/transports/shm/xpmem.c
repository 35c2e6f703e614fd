#include "transports/shm/xpmem.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "transports/transport.h"

enum {
    PERMIT_BY_MODE = 1,
    READ_WRITE = 2, /* the module grants nothing less */
    WINDOW_BYTES = 16 << 20
};

static bool find_functions(struct xpmem *xpmem)
{
    return (xpmem->make = dlsym(xpmem->library, "xpmem_make")) &&
           (xpmem->remove = dlsym(xpmem->library, "xpmem_remove")) &&
           (xpmem->get = dlsym(xpmem->library, "xpmem_get")) &&
           (xpmem->release = dlsym(xpmem->library, "xpmem_release")) &&
           (xpmem->attach = dlsym(xpmem->library, "xpmem_attach")) &&
           (xpmem->detach = dlsym(xpmem->library, "xpmem_detach"));
}

void xpmem_start(struct xpmem *xpmem)
{
    /* An export opens the whole process to its user, which one that is not dumpable forbids. */
    if (access("/dev/xpmem", R_OK | W_OK) != 0 || prctl(PR_GET_DUMPABLE) != 1)
        return;
    /* It never closes its descriptor, so each unloading would leak one. */
    xpmem->library = dlopen("libxpmem.so.0", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (xpmem->library && find_functions(xpmem))
        xpmem->id = xpmem->make(NULL, SIZE_MAX, PERMIT_BY_MODE, (void *)0600);
    if (xpmem->id <= 0)
        xpmem_stop(xpmem);
}

void xpmem_stop(struct xpmem *xpmem)
{
    if (xpmem->id > 0)
        xpmem->remove(xpmem->id);
    if (xpmem->library)
        dlclose(xpmem->library);
    *xpmem = (struct xpmem){0};
}

bool xpmem_view_open(const struct xpmem *xpmem, struct xpmem_view *view, int64_t id)
{
    if (!xpmem->library || id <= 0)
        return false;
    int64_t access_id = xpmem->get(id, READ_WRITE, PERMIT_BY_MODE, NULL);
    if (access_id > 0)
        view->access_id = access_id;
    return access_id > 0;
}

void xpmem_view_close(const struct xpmem *xpmem, struct xpmem_view *view)
{
    while (view->count)
        xpmem->detach(view->windows[--view->count].local);
    if (view->access_id)
        xpmem->release(view->access_id);
    view->access_id = 0;
}

static char *window_at(const struct xpmem *xpmem, struct xpmem_view *view, uint64_t remote,
                       reltap_endpoint_statistics *statistics)
{
    unsigned i = 0;
    while (i < view->count && view->windows[i].remote != remote)
        i++;
    if (i < view->count) {
        statistics->cache_hits++;
    } else {
        struct xpmem_place place = {view->access_id, (int64_t)remote};
        char *local = xpmem->attach(place, WINDOW_BYTES, NULL);
        if (local == (char *)-1)
            return NULL;
        if (view->count == XPMEM_WINDOWS)
            xpmem->detach(view->windows[--view->count].local);
        i = view->count++;
        view->windows[i] = (struct xpmem_window){remote, local};
        statistics->cache_misses++;
    }
    struct xpmem_window window = view->windows[i];
    memmove(view->windows + 1, view->windows, i * sizeof window);
    view->windows[0] = window;
    return window.local;
}

bool xpmem_read(const struct xpmem *xpmem, struct xpmem_view *view, char *to, uint64_t from,
                uint64_t length, reltap_endpoint_statistics *statistics)
{
    for (uint64_t done = 0, part; done < length; done += part) {
        uint64_t offset = (from + done) % WINDOW_BYTES;
        part = smaller(length - done, WINDOW_BYTES - offset);
        char *window = window_at(xpmem, view, from + done - offset, statistics);
        if (!window)
            return false;
        /* memcpy would die of SIGBUS when the exporter does. The kernel's copy gives EFAULT. */
        struct iovec source = {window + offset, part}, target = {to + done, part};
        if (process_vm_writev(getpid(), &source, 1, &target, 1, 0) != (ssize_t)part)
            return false;
    }
    return true;
}

/* Reading another process through XPMEM, whose library is loaded at run time. */
#ifndef TRANSPORTS_SHM_XPMEM_H
#define TRANSPORTS_SHM_XPMEM_H

#include <stdbool.h>

#include <reltap/transport.h>

struct xpmem_place {
    int64_t access_id;
    int64_t offset;
};

/* libxpmem, and our export of this process. All zero where XPMEM is not to be had. */
struct xpmem {
    void *library;
    int64_t id;
    int64_t (*make)(void *address, size_t length, int permit_type, void *permit);
    int (*remove)(int64_t id);
    int64_t (*get)(int64_t id, int flags, int permit_type, void *permit);
    int (*release)(int64_t access_id);
    void *(*attach)(struct xpmem_place place, size_t length, void *address);
    int (*detach)(void *address);
};

enum { XPMEM_WINDOWS = 16 };

/* One peer's export, and the attached windows on it, most recently used first. A window shows
 * whatever the peer has mapped there now, so none ever goes stale. */
struct xpmem_view {
    int64_t access_id; /* 0 unless open */
    unsigned count;
    struct xpmem_window {
        uint64_t remote;
        char *local;
    } windows[XPMEM_WINDOWS];
};

void xpmem_start(struct xpmem *xpmem);
void xpmem_stop(struct xpmem *xpmem);

bool xpmem_view_open(const struct xpmem *xpmem, struct xpmem_view *view, int64_t id);
void xpmem_view_close(const struct xpmem *xpmem, struct xpmem_view *view);

/* Gives false, never a signal, if the memory or its process is gone. */
bool xpmem_read(const struct xpmem *xpmem, struct xpmem_view *view, char *to, uint64_t from,
                uint64_t length, reltap_endpoint_statistics *statistics);

#endif

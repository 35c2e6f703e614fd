/* Something that pins pages. */
#ifndef STORY_DEVICE_H
#define STORY_DEVICE_H

#include <reltap/cache.h>
#include <stdbool.h>

enum { MESSAGE = 256 * 1024 };

struct device {
    reltap_cache_options options;
    /* Sends a message through a registration, and returns how many of its bytes arrived wrong or
     * a negative errno. NULL if the device moves no bytes. */
    long (*send)(const reltap_region *region, const char *message);
};

/* io_uring's fixed buffers. Returns NULL, or why they cannot be had. */
const char *open_fixed_buffers(struct device *device);

/* mlock. */
void open_locked_pages(struct device *device);

#endif

/* A userfaultfd with a thread that reads it, as libfabric's monitor of that name has. It hooks
 * nothing, and hears afterwards. */
#include "adapter.h"
#include "base/kernel.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <unistd.h>

static release_fn report;
static int file = -1;
static pthread_t reader;
/* Held from before a read, which lets the releasing thread go on, until its report is made. */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static void *read_events(void *unused)
{
    while (poll(&(struct pollfd){file, POLLIN}, 1, -1) > 0) {
        struct uffd_msg message;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        pthread_mutex_lock(&reading);
        if (read(file, &message, sizeof message) != sizeof message)
            message.event = 0;
        if (message.event == UFFD_EVENT_REMAP)
            report((void *)message.arg.remap.from, message.arg.remap.len);
        else if (message.event)
            report((void *)message.arg.remove.start,
                   message.arg.remove.end - message.arg.remove.start);
        pthread_mutex_unlock(&reading);
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    }
    return NULL;
}

static int open_with(uint64_t features)
{
    int opened = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {UFFD_API, features | UFFD_FEATURE_EVENT_UNMAP |
                                           UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
    if (opened < 0 || !ioctl(opened, UFFDIO_API, &api))
        return opened;
    close(opened);
    return -1;
}

int adapter_start(release_fn on_release)
{
    report = on_release;
    if ((file = open_with(UFFD_FEATURE_WP_ASYNC)) < 0 && (file = open_with(0)) < 0)
        return -1;
    return pthread_create(&reader, NULL, read_events, NULL);
}

int adapter_watch(void *address, size_t length)
{
    return ioctl(file, UFFDIO_REGISTER,
                 &(struct uffdio_register){{(uintptr_t)address, length}, UFFDIO_REGISTER_MODE_WP});
}

void adapter_sync(void)
{
    pthread_mutex_lock(&reading);
    pthread_mutex_unlock(&reading);
}

int adapter_stop(void)
{
    pthread_cancel(reader);
    pthread_join(reader, NULL);
    return close(file);
}

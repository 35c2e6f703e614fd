#include "base/write.h"

#include "base/sys.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

long write_quietly(int descriptor, const void *bytes, size_t length, off_t offset)
{
    uint64_t raised = signal_bit(SIGPIPE) | signal_bit(SIGXFSZ);
    uint64_t quiet = raised | signal_bit(SIGTTOU), before = 0, pending = 0;
    sys6(SYS_rt_sigprocmask, SIG_BLOCK, (long)&quiet, (long)&before, sizeof quiet, 0, 0);
    if (before & raised) /* one that is pending already is the program's, and must stay */
        sys2(SYS_rt_sigpending, (long)&pending, sizeof pending);
    long count = sys6(offset < 0 ? SYS_write : SYS_pwrite64, descriptor, (long)bytes, (long)length,
                      offset, 0, 0);
    /* A reader that leaves in the middle gives a short count, and the signal too. */
    if (count == -EPIPE || count == -EFBIG || (count >= 0 && (size_t)count < length)) {
        raised = signal_bit(count == -EFBIG ? SIGXFSZ : SIGPIPE) & ~pending;
        sys6(SYS_rt_sigtimedwait, (long)&raised, 0, (long)&(struct timespec){0}, sizeof raised, 0,
             0);
    }
    sys_mask_signals(before);
    return count;
}

int write_all_quietly(int descriptor, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        long count = write_quietly(descriptor, (const char *)bytes + done, length - done, -1);
        if (count == -EAGAIN)
            count = sys6(SYS_ppoll, (long)&(struct pollfd){descriptor, POLLOUT, 0}, 1, 0, 0, 0, 0);
        else if (count > 0)
            done += (size_t)count;
        if (count <= 0 && count != -EINTR)
            return count ? (int)count : -EIO;
    }
    return 0;
}

void write_error_line(const char *prefix, const char *message)
{
    char line[1024];
    char *end = mempcpy(line, prefix, strnlen(prefix, sizeof line / 2));
    end = mempcpy(end, message, strnlen(message, sizeof line - 1 - (size_t)(end - line)));
    for (char *letter = line; letter < end; letter++)
        if ((unsigned char)*letter < ' ')
            *letter = '?';
    *end++ = '\n';
    write_quietly(STDERR_FILENO, line, (size_t)(end - line), -1);
}

#include "base/write.h"

#include "base/rank.h"
#include "base/sys.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

struct held_signals hold_write_signals(void)
{
    uint64_t raised = signal_bit(SIGPIPE) | signal_bit(SIGXFSZ);
    uint64_t quiet = raised | signal_bit(SIGTTOU);
    struct held_signals held = {0};
    sys6(SYS_rt_sigprocmask, SIG_BLOCK, (long)&quiet, (long)&held.mask, sizeof quiet, 0, 0);
    if (held.mask & raised) /* one that is pending already is the program's, and must stay */
        sys2(SYS_rt_sigpending, (long)&held.pending, sizeof held.pending);
    return held;
}

void release_write_signals(struct held_signals held, int raised)
{
    uint64_t ours = raised ? signal_bit(raised) & ~held.pending : 0;
    if (ours)
        sys6(SYS_rt_sigtimedwait, (long)&ours, 0, (long)&(struct timespec){0}, sizeof ours, 0, 0);
    sys_mask_signals(held.mask);
}

long write_quietly(int descriptor, const void *bytes, size_t length, off_t offset)
{
    struct held_signals held = hold_write_signals();
    long count = sys6(offset < 0 ? SYS_write : SYS_pwrite64, descriptor, (long)bytes, (long)length,
                      offset, 0, 0);
    /* A reader that leaves in the middle gives a short count, and the signal too. */
    bool broken = count == -EPIPE || (count >= 0 && (size_t)count < length);
    release_write_signals(held, count == -EFBIG ? SIGXFSZ : broken ? SIGPIPE : 0);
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

/* Returns false if, after about a second, the pipe still has no room for `length` bytes within
 * PIPE_BUF. */
static bool await_reader(int pipe, size_t length)
{
    enum { PATIENCE = 1500 };
    for (unsigned steps = 0; steps < PATIENCE; sys_pause(&steps)) {
        int unread = 0;
        if (sys3(SYS_ioctl, pipe, FIONREAD, (long)&unread) < 0 ||
            (size_t)unread + length <= PIPE_BUF)
            return true;
    }
    return false;
}

int write_lines_quietly(int descriptor, const void *bytes, size_t length, int patience, bool paced)
{
    const char *lines = bytes;
    int status = 0;
    for (size_t part; length && status == 0; lines += part, length -= part) {
        const char *end = length > PIPE_BUF ? memrchr(lines, '\n', PIPE_BUF) : NULL;
        part = end ? (size_t)(end + 1 - lines) : length < PIPE_BUF ? length : PIPE_BUF;
        paced = paced && await_reader(descriptor, part);
        if (patience && sys6(SYS_ppoll, (long)&(struct pollfd){descriptor, POLLOUT, 0}, 1,
                             (long)&(struct timespec){.tv_sec = patience}, 0, 0, 0) == 0)
            return -ETIMEDOUT;
        status = write_all_quietly(descriptor, lines, part);
    }
    return status;
}

/* glibc has it from 2.32. */
const char *describe_error(int code) __asm__("strerrordesc_np") __attribute__((weak));

const char *error_text(int code)
{
    const char *text = describe_error ? describe_error(code) : NULL;
    /* The locale is a static object. Newer glibcs allocate in strerror_l even so. */
    return text ? text : strerror_l(code, newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void write_error_line(const char *prefix, const char *message)
{
    char line[1024];
    char *end = mempcpy(line, prefix, strnlen(prefix, sizeof line / 2));
    long rank = mpi_rank();
    if (rank >= 0) {
        struct text label = text_in(end, sizeof line / 4);
        text_add(&label, "rank ");
        text_number(&label, (uint64_t)rank, 10, 1);
        text_add(&label, ": ");
        end += label.length;
    }
    end = mempcpy(end, message, strnlen(message, sizeof line - 1 - (size_t)(end - line)));
    for (char *letter = line; letter < end; letter++)
        if ((unsigned char)*letter < ' ')
            *letter = '?';
    *end++ = '\n';
    write_quietly(STDERR_FILENO, line, (size_t)(end - line), -1);
}

/* Writing from inside someone else's program, which no failed write may kill or stop. These are
 * raw system calls: they keep errno, are no cancellation points, and are safe inside a release. */
#ifndef BASE_WRITE_H
#define BASE_WRITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Between these two calls the thread gets no SIGPIPE, SIGXFSZ or SIGTTOU. `raised` is the one that
 * the calls between may have caused, which is discarded, or 0. */
struct held_signals {
    uint64_t mask, pending;
};
struct held_signals hold_write_signals(void);
void release_write_signals(struct held_signals held, int raised);

/* Writes at `offset`, or as write does if that is -1, and raises no SIGPIPE, SIGXFSZ or SIGTTOU.
 * Returns the count or a negative errno. */
long write_quietly(int descriptor, const void *bytes, size_t length, off_t offset);

/* Repeats write_quietly until all is written, waiting for room if the descriptor does not. Returns
 * 0 or a negative errno. */
int write_all_quietly(int descriptor, const void *bytes, size_t length);

/* As write_all_quietly, in pieces that end with a line and that a pipe keeps whole, so that the
 * lines of other processes come between ours and never within one. Unless `patience` is 0, it
 * gives up on a reader that takes nothing for that many seconds. `paced` is for a pipe to a
 * launcher, which may pass on PIPE_BUF bytes at a time, wherever they end: the pipe is then given
 * no more than that at once, so long as its reader keeps up. */
int write_lines_quietly(int descriptor, const void *bytes, size_t length, int patience, bool paced);

/* An errno's text, untranslated, since strerror allocates as it looks for a translation. */
const char *error_text(int code);

/* Writes `prefix`, the rank if there is one, and `message` as one line of standard error, with '?'
 * for each control character. A line is cut at about 1,000 bytes. */
void write_error_line(const char *prefix, const char *message);

#endif

/* A service for plugins: output that outlives what the program does to its descriptors. Since ABI
 * 1.1.
 *
 * The program may close standard error, close every descriptor, reuse their numbers, change folder,
 * root or user, or fork: the output still goes where it should, and never into a file of the
 * program's. The exception is a standard stream that is a pipe or a socket, which has no name to
 * open again: writes give -EBADF once the program has closed both the stream and reltap's copy, of
 * which a forked child has none. No write raises SIGPIPE or SIGXFSZ. */
#ifndef RELTAP_OUTPUT_H
#define RELTAP_OUTPUT_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It is closed once the plugin's `close` has returned. A typed hook that writes later gets -EBADF.
 */
typedef struct reltap_output reltap_output;

/* With no flag an output is a log: each write is added to the end of the file at once. */
enum reltap_output_flag {
    /* Writes are gathered, by one thread at a time, until `send` puts them out whole in place of
     * what the file held. The file is not created before that. */
    RELTAP_OUTPUT_REPORT = 1 << 0,
    /* A write takes what a pipe or terminal has room for, or fails with -EAGAIN. */
    RELTAP_OUTPUT_NO_WAIT = 1 << 1,
    /* With REPORT: it is text for people. On a standard stream, which the ranks of a job share,
     * each later line that is indented or empty gets the rank in front. Since ABI 1.2. */
    RELTAP_OUTPUT_TEXT = 1 << 2,
    /* With REPORT: the name is of a regular file, and is neither checked nor touched before `send`,
     * which makes any folders that it lacks. Since ABI 1.2. */
    RELTAP_OUTPUT_MAKE_FOLDERS = 1 << 3
};

typedef struct reltap_output_info {
    uint32_t size;
    /* For a log, a descriptor that leads to it just now, or -1. Do not close it or keep it. */
    int32_t descriptor;
    uint32_t openings; /* rises each time that the file has had to be opened */
    uint32_t is_file;  /* 1 for a regular file that was opened by its name, and is not a stream */
    int64_t rank;      /* the process's MPI rank, or -1 */
    const char *host;
    const char *path; /* this process's, or NULL for standard error and standard output */
    const char *run;  /* names the run, the same in all its processes. Since ABI 1.2 */
    /* The scheduler's job and the launch within it, or NULL; and how many ranks that launch has, or
     * -1. Since ABI 1.2. */
    const char *job;
    const char *step;
    int64_t ranks;
} reltap_output_info;

#define RELTAP_SERVICE_OUTPUT "reltap.output/1"
typedef struct reltap_output_service {
    uint32_t size;
    uint32_t reserved;
    /* `name` is NULL for standard error, "-" for standard output, or a file's name, in which %p,
     * %h, %r, %j and %% stand for the pid, host, MPI rank, job and a percent sign. A forked child
     * gets a file of its own if the name has %p. %j is since ABI 1.2. A name that cannot be written
     * is refused here. `flags` are reltap_output_flag bits. The other functions are callback-safe
     * and keep errno. */
    int (*open)(reltap_session *, const char *name, uint32_t flags, reltap_output **);
    /* Returns how many bytes were taken, or a negative errno. */
    int64_t (*write)(reltap_output *, const void *bytes, uint64_t length);
    /* One `write` of what snprintf gives. snprintf itself allocates only for wide strings, numbered
     * arguments and very large widths or precisions, so leave those out. */
    __attribute__((format(printf, 2, 3)))
    int64_t (*print)(reltap_output *, const char *format, ...);
    /* Ends a report. A failure is also logged, so call it only from `close` or a last call. */
    int (*send)(reltap_output *);
    int (*get_info)(reltap_output *, reltap_output_info *);
} reltap_output_service;

enum reltap_checkpoint {
    /* Only while such reports have taken less than 10 ms and a fiftieth of the time. */
    RELTAP_CHECKPOINT_IF_CHEAP = 0,
    RELTAP_CHECKPOINT_NOW = 1,
    /* As on the user's signal: the occasion is RELTAP_LAST_REQUEST, and `send` leaves a copy of a
     * file's report in NAME.0001, NAME.0002 and so on. */
    RELTAP_CHECKPOINT_NUMBERED = 2
};

/* Keeps a report from being lost to another process or to a kill. Both functions take an output
 * that has RELTAP_OUTPUT_REPORT, and are callback-safe. Since ABI 1.2. */
#define RELTAP_SERVICE_REPORTS "reltap.reports/1"
typedef struct reltap_reports_service {
    uint32_t size;
    uint32_t reserved;
    /* Gives text to put in the next report, with at most 256 bytes after it; or NULL if that goes
     * to no regular file. It needs no escaping in JSON. A stamped report never replaces another of
     * the same run. The process that the user most likely meant gets the name, with a greater
     * `weight` deciding between equals, and each of the others gets NAME.PROGRAM.PID. */
    const char *(*stamp)(reltap_output *, uint64_t weight);
    /* Has the host make the plugin's last call now, with RELTAP_LAST_CHECKPOINT, on a stack of its
     * own. `kind` is a reltap_checkpoint. Gives -EAGAIN if it costs too much or another last call
     * is being made. Except when numbered, it does nothing unless the output is a regular file. */
    int (*checkpoint)(reltap_output *, uint32_t kind);
} reltap_reports_service;

#ifdef __cplusplus
}
#endif
#endif

/* Where a trace goes: standard error, a pipe, or a file that the processes of a run share. */
#ifndef TRACE_SINK_H
#define TRACE_SINK_H

#include "line.h"

#include <reltap/output.h>
#include <stdbool.h>

enum { MAX_TRAILER = 8, MAX_HEADER = 256 };

struct sink {
    const reltap_output_service *service;
    reltap_output *output;
    char header[MAX_HEADER]; /* names the run */
    const char *trailer;
    bool is_file;     /* a regular file of our own, which ends with the trailer after every write */
    bool is_standard; /* standard error or standard output */
    uint32_t openings; /* the output's count when the file was last joined */
    int error;         /* the errno that ended all writing, or 0 */
};

/* Opens the output. A file is emptied, unless it is of this run or being written. Returns 0 or a
 * negative errno. Someone must then write the header to what is not a file. */
int sink_open(struct sink *sink, reltap_session *session, const char *name, enum format format);

/* Whether writing may wait on a network or a user-space file system. */
bool sink_is_remote(const struct sink *sink);

/* Whether the program has closed the stream and every copy of it. */
bool sink_is_gone(const struct sink *sink);

/* Returns how much was taken; it waits for no reader and no lock. `lines` needs room for
 * MAX_TRAILER more. Safe in a RELEASE callback, for one thread at a time. */
size_t sink_write(struct sink *sink, char *lines, size_t length);

#endif

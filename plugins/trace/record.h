/* What a trace says of each thing that happens. All of it is safe in a RELEASE callback. */
#ifndef TRACE_RECORD_H
#define TRACE_RECORD_H

#include "line.h"

#include <reltap/plugin.h>

struct recorder {
    enum format format;
    const reltap_events_service *events;
    long rank; /* -1 outside MPI */
};

void record_event(struct line *line, const struct recorder *recorder, const reltap_event *event);

/* A call and its return are two records, for a call may block, free its arguments or not return. */
void record_call(struct line *line, const struct recorder *recorder, const reltap_call *call);
void record_return(struct line *line, const struct recorder *recorder, const reltap_call *call,
                   int error);

void record_process(struct line *line, const struct recorder *recorder);

/* "dropped", "displaced" or "end". */
void record_count(struct line *line, const struct recorder *recorder, const char *event,
                  const char *key, uint64_t count);

#endif

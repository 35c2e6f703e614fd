/* Attaching to one process, and detaching from it, with the record of that in the report. */
#ifndef AUDIT_ATTACH_JOB_H
#define AUDIT_ATTACH_JOB_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "attach/protocol.h"
#include "audit/output/cli.h"

/* What is to be loaded. */
struct payload {
    struct agent_request request;
    word_list files; /* of the plugins */
    char *agent;     /* its path */
};

struct job {
    pid_t pid;
    uint64_t attachment; /* the one that this job made, or 0 */
    int output;          /* the file that the plugins print into, or -1 */
    off_t shown;         /* how much of that has been passed on */
    json_t *record;
};

/* Each reports its own failure. With `capture` the plugins print into `output` from the start. */
bool job_attach(struct job *job, const struct payload *payload, bool capture);

/* Unloads the job's attachment or, if it made none, every one. */
bool job_detach(struct job *job);

/* Passes on what the plugins have printed since the last call: to standard output or, for a JSON
 * report, into the record. */
void job_show_output(struct job *job);

/* Whether the process has exited. */
bool job_has_ended(const struct job *job);

#endif

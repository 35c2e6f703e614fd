#include "audit/attach/job.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/attach/request.h"
#include "audit/attach/thread.h"
#include "audit/output/report.h"
#include "audit/output/text.h"

/* Notes the answer, or the failure, which it frees. Returns whether all went well. */
static bool conclude(struct job *job, char *failure, struct agent_answer *answer, const char *list)
{
    char subject[32];
    snprintf(subject, sizeof subject, "pid %d", job->pid);
    for (char *rest = answer->warnings, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            report_warning(subject, "%s", line);
    for (char *rest = answer->text, *name; !failure && (name = strsep(&rest, "\n"));)
        if (*name)
            json_array_append_new(json_object_get(job->record, list), text_json(name));
    bool succeeded = !failure;
    if (failure)
        report_error(subject, "%s", failure);
    free(failure);
    return succeeded;
}

static uint64_t new_serial(void)
{
    uint64_t serial = 0;
    return getrandom(&serial, sizeof serial, 0) > 0 ? serial | 1 : (uint64_t)getpid();
}

bool job_attach(struct job *job, const struct payload *payload, bool capture)
{
    struct agent_request request = payload->request;
    struct agent_answer answer = {0};
    struct target target;
    request.serial = new_serial();
    char *failure = target_open(&target, job->pid);
    if (!failure && !target.mailbox)
        failure = target_lacks(&target, payload->agent);
    EACH (file, payload->files)
        failure = failure ? failure : target_lacks(&target, *file);
    failure = failure ? failure : agent_install(&target, payload->agent);
    failure =
        failure ? failure : agent_ask(&target, &request, capture ? &job->output : NULL, &answer);
    target_close(&target);
    job->attachment = failure ? 0 : request.serial;
    return conclude(job, failure, &answer, "loaded");
}

bool job_detach(struct job *job)
{
    struct agent_request request = {
        .operation = AGENT_UNLOAD, .serial = new_serial(), .attachment = job->attachment};
    struct agent_answer answer = {0};
    struct target target;
    char *failure = target_open(&target, job->pid);
    if (!failure && agent_attachments(&target))
        failure = agent_ask(&target, &request, job->output < 0 ? &job->output : NULL, &answer);
    else if (!failure && !job->attachment)
        failure = copy_string("nothing is attached to it");
    target_close(&target);
    job_show_output(job);
    return conclude(job, failure, &answer, "unloaded");
}

void job_show_output(struct job *job)
{
    struct stat file;
    if (job->output < 0 || fstat(job->output, &file) != 0 || file.st_size <= job->shown)
        return;
    size_t size = (size_t)(file.st_size - job->shown);
    char *text = allocate(size + 1, 1);
    ssize_t got = pread(job->output, text, size, job->shown);
    /* A line that is still being written is left for the next time. */
    char *end = got > 0 ? memrchr(text, '\n', (size_t)got) : NULL;
    if (end) {
        job->shown += end + 1 - text;
        *end = '\0';
        /* The file is the target's memory. */
        fallocate(job->output, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, job->shown);
    }
    for (char *rest = end ? text : NULL, *line; (line = strsep(&rest, "\n"));) {
        char *escaped = text_is_printable(line) ? copy_string(line) : text_escape(line);
        if (cli_wants_json())
            json_array_append_new(json_object_get(job->record, "output"), json_string(escaped));
        else
            puts(escaped);
        free(escaped);
    }
    fflush(stdout);
    free(text);
}

bool job_has_ended(const struct job *job)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", job->pid);
    struct stat folder;
    /* The folder has two links, and one more for each thread. */
    return stat(path, &folder) != 0 ||
           (folder.st_nlink <= 3 && thread_read_status(job->pid).state == 'Z');
}

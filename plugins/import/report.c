#include "import/report.h"

#include "base/rank.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void history_add(struct history *history, const reltap_plugin_status *status)
{
    if (status->state == RELTAP_PLUGIN_DECLINED)
        history->refusal = *status;
    else if (status->state > history->furthest.state)
        history->furthest = *status;
    if (status->state == RELTAP_PLUGIN_ACTIVE)
        history->refusal.state = 0;
}

/* A process that no launcher started is its node's first. */
static bool is_first_on_node(void)
{
    /* Slurm's is last: it is also set for a job script, and inherited through mpirun. */
    static const char *const VARIABLES[] = {
        "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",    "MV2_COMM_WORLD_LOCAL_RANK",
        "PALS_LOCAL_RANKID",          "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID",
    };
    for (size_t i = 0; i < sizeof VARIABLES / sizeof *VARIABLES; i++) {
        const char *value = getenv(VARIABLES[i]);
        if (value)
            return strtol(value, NULL, 10) == 0;
    }
    return true;
}

void report_change(const reltap_log_service *log, reltap_session *session, const char *library,
                   const reltap_plugin_status *status)
{
    bool declined = status->state == RELTAP_PLUGIN_DECLINED;
    char message[sizeof status->detail + 64];
    snprintf(message, sizeof message, "%s%s: %s", declined ? "not feeding " : "", library,
             status->detail);
    log->message(session, declined && is_first_on_node() ? RELTAP_LOG_WARNING : RELTAP_LOG_INFO,
                 message);
}

void report_open(struct report *report, const reltap_host *host)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    report->outputs = host->query(RELTAP_SERVICE_OUTPUT);
    if (!plugin->option(host->session, "report", 0)->number ||
        report->outputs->open(host->session, NULL, 0, &report->output) < 0)
        return;
    report->process = getpid();
    report->json = plugin->option(host->session, "format", 0)->number;
    report->rank = mpi_rank();
}

struct verdict {
    const char *state; /* "fed", "stopped", "declined" or "unused" */
    const char *detail;
};

static struct verdict judge(const struct history *history)
{
    bool fed = history->furthest.state == RELTAP_PLUGIN_ACTIVE;
    if (history->refusal.state)
        return (struct verdict){fed ? "stopped" : "declined", history->refusal.detail};
    return (struct verdict){fed ? "fed" : "unused", history->furthest.detail};
}

static void write_json(const struct report *report, const char *library, struct verdict verdict,
                       uint64_t releases)
{
    char detail[1600], rank[24] = "null";
    struct text text = text_in(detail, sizeof detail);
    text_escaped(&text, verdict.detail, true, sizeof detail - 32);
    if (report->rank >= 0)
        snprintf(rank, sizeof rank, "%ld", report->rank);
    report->outputs->print(
        report->output,
        "{\"pid\":%d,\"rank\":%s,\"cache\":\"%s\",\"state\":\"%s\",\"releases\":%" PRIu64
        ",\"detail\":\"%s\"}\n",
        report->process, rank, library, verdict.state, releases, detail);
}

static void write_text(const struct report *report, const char *library, struct verdict verdict,
                       uint64_t releases)
{
    char prefix[80], line[400];
    bool in_job = report->rank >= 0, stopped = !strcmp(verdict.state, "stopped");
    snprintf(prefix, sizeof prefix, "reltap: %s %ld: %s: ", in_job ? "rank" : "pid",
             in_job ? report->rank : (long)report->process, library);
    if (!strcmp(verdict.state, "unused"))
        snprintf(line, sizeof line, "UNUSED (%s)", verdict.detail);
    else if (!strcmp(verdict.state, "declined"))
        snprintf(line, sizeof line, "NOT FED by reltap, left to other hooks (%s)", verdict.detail);
    else
        snprintf(line, sizeof line, "fed by reltap, %" PRIu64 " release%s%s%s", releases,
                 releases == 1 ? "" : "s", stopped ? ", then STOPPED: " : "",
                 stopped ? verdict.detail : "");
    report->outputs->print(report->output, "%s%s\n", prefix, line);
}

/* A forked child would only repeat its parent's line. */
void report_close(const struct report *report, const char *library, const struct history *history,
                  uint64_t releases)
{
    if (report->process != getpid())
        return;
    bool fed = history->furthest.state == RELTAP_PLUGIN_ACTIVE;
    (report->json ? write_json : write_text)(report, library, judge(history), fed ? releases : 0);
}

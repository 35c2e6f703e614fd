#include "import/report.h"

#include "base/rank.h"
#include "import/json.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A process that no launcher started is its node's first. */
void report_warning(const reltap_log_service *log, reltap_session *session, const char *message)
{
    bool is_first = rank_of_self().local_rank <= 0;
    log->message(session, is_first ? RELTAP_LOG_WARNING : RELTAP_LOG_INFO, message);
}

void report_change(const reltap_log_service *log, reltap_session *session, enum cache cache,
                   const reltap_plugin_status *status, bool quiet)
{
    bool declined = status->state == RELTAP_PLUGIN_DECLINED, fed = accounts.of[cache].fed;
    char message[sizeof status->detail + 64];
    snprintf(message, sizeof message, "%s%s%s: %s", declined && !fed ? "not feeding " : "",
             cache_summary(cache).name, declined && fed ? " caches nothing" : "", status->detail);
    if (declined && !quiet)
        report_warning(log, session, message);
    else
        log->message(session, RELTAP_LOG_INFO, message);
}

void report_open(struct report *report, const reltap_host *host)
{
    const reltap_plugin_service *plugin = host->query(RELTAP_SERVICE_PLUGIN);
    report->outputs = host->query(RELTAP_SERVICE_OUTPUT);
    if (!plugin->option(host->session, "report", 0)->number ||
        report->outputs->open(host->session, NULL, 0, &report->output) < 0)
        return;
    reporter_open(&report->reporter, host, NULL);
    report->json = plugin->option(host->session, "format", 0)->number;
    report->rank = mpi_rank();
}

void report_close(struct report *report)
{
    reporter_close(&report->reporter);
}

static void add_releases(struct text *line, const char *before, uint64_t count)
{
    json_add_count(line, before, (int64_t)count);
    text_add(line, count == 1 ? " release" : " releases");
}

/* It names who released registered memory, or where that cannot be known, who released any. */
static void add_missed(struct text *line, const struct cache_summary *cache)
{
    bool seen = cache->missed_registered >= 0;
    add_releases(line, "its own hooks missed ", (uint64_t)cache->missed);
    if (seen) {
        json_add_count(line, ", ", cache->missed_registered);
        text_add(line, " of registered memory");
    }
    const char *separator = ": ";
    for (size_t i = 0; i < RELEASERS && cache->releasers[i].path; i++) {
        const struct releaser *releaser = &cache->releasers[i];
        uint64_t count = seen ? releaser->missed_registered : releaser->missed;
        if (!count)
            continue;
        json_add_count(line, separator, (int64_t)count);
        text_add(line, " by ");
        text_escaped(line, basename(releaser->path), false, LONGEST_PATH);
        separator = ", ";
    }
}

static void add_detail(struct text *line, const char *before, const char *detail)
{
    text_add(line, before);
    text_add(line, " (");
    text_escaped(line, detail, false, 512);
    text_add(line, ")");
}

static void add_words(struct text *line, const struct report *report,
                      const struct cache_summary *cache)
{
    bool in_job = report->rank >= 0;
    json_add_count(line, in_job ? "reltap: rank " : "reltap: pid ",
                   in_job ? report->rank : getpid());
    text_add(line, ": ");
    text_escaped(line, cache->name, false, LONGEST_PATH);
    if (cache->state == CACHE_UNUSED) {
        add_detail(line, ": UNUSED", cache->detail);
    } else if (cache->state == CACHE_DECLINED) {
        add_detail(line, ": NOT FED by reltap, left to other hooks", cache->detail);
    } else if (cache->state == CACHE_TOLD) {
        add_detail(line, ": told by reltap", cache->detail);
    } else {
        add_releases(line, ": fed by reltap, ", cache->releases);
    }
    if (cache->uncached) {
        json_add_count(line, ", ", (int64_t)cache->uncached);
        text_add(line, " not cached");
    }
    if (cache->state == CACHE_STOPPED) {
        text_add(line, ", then STOPPED: ");
        text_escaped(line, cache->detail, false, 512);
    }
    if (cache->missed >= 0) {
        text_add(line, "; ");
        add_missed(line, cache);
    }
}

void report_cache(const struct report *report, enum cache cache, uint32_t occasion)
{
    bool goes_on = occasion >= RELTAP_LAST_EXEC && occasion != RELTAP_LAST_REQUEST;
    if (goes_on || !reporter_speaks(&report->reporter))
        return;
    struct cache_summary summary = cache_summary(cache);
    char buffer[4096]; /* which a pipe keeps whole */
    struct text line = text_in(buffer, sizeof buffer);
    if (report->json) {
        json_add_count(&line, "{\"pid\":", getpid());
        json_add_count(&line, ",\"rank\":", report->rank);
        json_add_cache(&line, ",", cache);
    } else {
        add_words(&line, report, &summary);
    }
    text_add(&line, "\n");
    report->outputs->write(report->output, buffer, line.length);
}

#include "record.h"

#include "base/clock.h"
#include "base/rank.h"
#include "base/record.h"
#include "base/sys.h"
#include "import/json.h"
#include "import/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static const reltap_output_service *outputs;
static const reltap_reports_service *reports;
static struct reporter reporter;
/* The output moves from the first to the second with the first record. */
static reltap_output *_Atomic unwritten, *_Atomic output;
static _Atomic uint64_t written; /* the gist of the latest */

static uint64_t count_digits(int64_t count)
{
    return count > 0 ? 1 + count_digits(count / 10) : 0;
}

/* It changes whenever the record is worth writing again. */
static uint64_t find_gist(void)
{
    enum { PRIME = 1000003 };
    uint64_t gist = reporter.uses_mpi;
    for (enum cache cache = 0; cache < CACHES; cache++) {
        struct cache_summary summary = cache_summary(cache);
        gist = gist * PRIME + (summary.state << 16 | count_digits(summary.missed) << 8 |
                               count_digits(summary.missed_registered));
    }
    return gist;
}

/* `end` is NULL while the process goes on. */
static int write_record(reltap_output *to, const char *end)
{
    reltap_output_info place = {.size = sizeof place};
    outputs->get_info(to, &place);
    written = find_gist();
    if (!reporter_holds_rank(&reporter))
        place.rank = place.ranks = -1;
    char buffer[4096];
    struct text text = text_in(buffer, sizeof buffer);
    json_add_count(&text, "{\"record\":\"" RECORD_KIND "\",\"schema_version\":", RECORD_VERSION);
    json_add_string(&text, ",\"job\":", place.job, NAME_MAX);
    json_add_string(&text, ",\"step\":", place.step, NAME_MAX);
    json_add_string(&text, ",\"host\":", place.host, NAME_MAX);
    json_add_count(&text, ",\"pid\":", getpid());
    json_add_count(&text, ",\"rank\":", place.rank);
    json_add_count(&text, ",\"size\":", place.ranks);
    json_add_string(&text, ",\"program\":", program_invocation_short_name, NAME_MAX);
    text_add(&text, reporter_uses_mpi(&reporter) ? ",\"mpi\":true" : ",\"mpi\":false");
    json_add_string(&text, ",\"end\":", end, NAME_MAX);
    text_add(&text, ",\"caches\":[");
    outputs->write(to, buffer, text.length);
    const char *before = "{";
    for (enum cache cache = 0; cache < CACHES; cache++) {
        if (!accounts.of[cache].has_plugin && !accounts.of[cache].told)
            continue;
        text = text_in(buffer, sizeof buffer);
        json_add_cache(&text, before, cache);
        outputs->write(to, buffer, text.length);
        before = ",{";
    }
    outputs->write(to, "]}\n", 3);
    return outputs->send(to);
}

void record_update(void)
{
    if (written == find_gist() || !reporter_speaks(&reporter))
        return;
    reltap_output *to = atomic_exchange(&unwritten, NULL);
    if (to)
        output = to;
    if ((to = output))
        reports->checkpoint(to, RELTAP_CHECKPOINT_NOW);
}

/* Only a rank touches the folder, which may be on a slow file system. If the first record cannot
 * be written the host has said so, and no more are tried. */
static void begin(void)
{
    reltap_output *to = atomic_exchange(&unwritten, NULL);
    if (!to)
        record_update();
    else if (write_record(to, NULL) == 0)
        output = to;
}

/* A folder as people write it in a file that no shell expands, made into a pattern for outputs. */
static void add_folder(struct text *name, const char *typed)
{
    const char *home = getenv("HOME");
    if (home && !strncmp(typed, "~/", 2)) {
        for (typed++; *home; home++)
            text_add(name, *home == '%' ? "%%" : (char[]){*home, '\0'});
    }
    for (; *typed && strcmp(typed, "\r") != 0; typed++) {
        text_add(name, (char[]){*typed, '\0'});
        if (*typed == '%')
            text_add(name, typed[1] && strchr("phrj%", typed[1]) ? (char[]){*++typed, '\0'} : "%");
    }
}

/* Containers on one host may have the same pids, and a job that is queued again keeps its number.
 * So the name ends with a random one. The caller frees it. */
static char *choose_name(const char *typed)
{
    char buffer[PATH_MAX], *name;
    struct text folder = text_in(buffer, sizeof buffer);
    add_folder(&folder, typed);
    struct rank_info place = rank_of_self();
    for (char *percent = place.step; (percent = strchr(percent, '%'));)
        *percent = '_';
    uint64_t tag = clock_nanoseconds(CLOCK_REALTIME);
    sys3(SYS_getrandom, (long)&tag, sizeof tag, GRND_NONBLOCK);
    int length = asprintf(&name, "%s/%%j.%.40s.%%r.%%h.%%p.%016" PRIx64 ".json", buffer,
                          *place.step ? place.step : "none", tag);
    return length < 0 ? NULL : name;
}

void record_open(const reltap_host *host)
{
    const char *folder = secure_getenv(RECORD_FOLDER);
    char *name = folder && *folder ? choose_name(folder) : NULL;
    if (!name)
        return;
    outputs = host->query(RELTAP_SERVICE_OUTPUT);
    reports = host->query(RELTAP_SERVICE_REPORTS);
    reltap_output *opened;
    int status = outputs->open(host->session, name,
                               RELTAP_OUTPUT_REPORT | RELTAP_OUTPUT_MAKE_FOLDERS, &opened);
    free(name);
    if (status < 0) {
        const reltap_log_service *log = host->query(RELTAP_SERVICE_LOG);
        char message[256];
        snprintf(message, sizeof message, "no record can be left in " RECORD_FOLDER ": %s",
                 log->error());
        report_warning(log, host->session, message);
        return;
    }
    unwritten = opened;
    reporter_open(&reporter, host, begin);
    accounts.on_change = record_update;
    if (reporter_speaks(&reporter))
        begin();
}

void record_last_call(uint32_t occasion)
{
    static const char *const ENDS[] = {[RELTAP_LAST_EXIT] = "exit",
                                       [RELTAP_LAST_QUICK_EXIT] = "exit",
                                       [RELTAP_LAST_FATAL] = "signal",
                                       [RELTAP_LAST_EXEC] = "exec"};
    reltap_output *to = output;
    if (!to || !reporter_speaks(&reporter))
        return;
    if (occasion != RELTAP_LAST_EXEC || reporter_uses_mpi(&reporter)) {
        write_record(to, occasion < COUNT(ENDS) ? ENDS[occasion] : NULL);
        return;
    }
    /* A wrapper such as env or numactl gives way to the program that it becomes. */
    reltap_output_info place = {.size = sizeof place};
    outputs->get_info(to, &place);
    sys3(SYS_unlinkat, AT_FDCWD, (long)place.path, 0);
}

void record_close(void)
{
    reporter_close(&reporter);
    unwritten = NULL;
    reltap_output *to = atomic_exchange(&output, NULL);
    if (to && reporter_speaks(&reporter))
        write_record(to, "unload");
}

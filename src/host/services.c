#include "host/services.h"

#include "base/error.h"
#include "base/helper_thread.h"
#include "host/plugin.h"
#include "host/services/memory.h"
#include "host/services/output.h"
#include "host/services/stacks.h"
#include "host/services/storage.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

static const reltap_option_value *get_option(reltap_session *session, const char *name,
                                             uint32_t index)
{
    if (!session || !session->plugin || !name)
        return NULL;
    return options_find(session->plugin->file.settings, name, index);
}

static void set_state(reltap_session *session, uint32_t state, const char *detail)
{
    reltap_plugin *plugin = session ? session->plugin : NULL;
    if (!plugin)
        return;
    size_t length = detail ? strnlen(detail, sizeof plugin->abi.detail - 1) : 0;
    plugin->begun++;
    for (size_t i = 0; i <= length; i++)
        __atomic_store_n(&plugin->abi.detail[i], i < length ? detail[i] : 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&plugin->abi.state, state, __ATOMIC_SEQ_CST);
    plugin->ended++;
}

int reltap_get_plugin_status(reltap_plugin *plugin, reltap_plugin_status *status)
{
    int error = check_call(plugin, __func__);
    if (error < 0)
        return error;
    reltap_plugin_status now = {.size = sizeof now};
    /* Bounded, since a writer may have been left behind by fork. */
    for (int tries = 0; tries < 1000; tries++) {
        unsigned ended = plugin->ended;
        now.state = __atomic_load_n(&plugin->abi.state, __ATOMIC_SEQ_CST);
        for (size_t i = 0; i < sizeof now.detail; i++)
            now.detail[i] = __atomic_load_n(&plugin->abi.detail[i], __ATOMIC_SEQ_CST);
        if (plugin->begun == ended)
            break;
        sched_yield();
    }
    return struct_write(status, &now, sizeof now);
}

static int add_typed_hook(reltap_session *session, const reltap_hook_options *options,
                          reltap_hook **hook)
{
    int status = reltap_add_hook(session, options, hook);
    if (status == 0 && session->plugin)
        __atomic_store_n(&session->plugin->has_typed_hook, true, __ATOMIC_RELAXED);
    return status;
}

static const reltap_plugin_service PLUGIN = {
    .size = sizeof PLUGIN,
    .option = get_option,
    .set_state = set_state,
    .set_error = reltap_set_error,
    .program_has_ended = program_has_ended,
};

static const reltap_log_service LOG = {
    .size = sizeof LOG,
    .message = reltap_log,
    .error = reltap_error,
};

static const reltap_events_service EVENTS = {
    .size = sizeof EVENTS,
    .subscribe = reltap_subscribe,
    .unsubscribe = reltap_unsubscribe,
    .watch = reltap_watch,
    .unwatch = reltap_unwatch,
    .sync = reltap_sync,
    .report_release = reltap_report_release,
    .get_coverage = reltap_get_coverage,
    .get_statistics = reltap_get_statistics,
    .find_object = reltap_find_object,
    .event_name = reltap_event_name,
    .cause_name = reltap_cause_name,
};

static const reltap_hooks_service HOOKS = {
    .size = sizeof HOOKS,
    .add_hook = add_typed_hook,
    .add_signature_hook = reltap_add_signature_hook,
    .remove_hook = reltap_remove_hook,
};

static const reltap_alloc_service ALLOC = {
    .size = sizeof ALLOC,
    .request_alignment = reltap_request_alignment,
    .withdraw_alignment = reltap_withdraw_alignment,
};

static const reltap_backlog_service BACKLOG = {
    .size = sizeof BACKLOG,
    .open = reltap_backlog_open,
    .close = reltap_backlog_close,
    .add = reltap_backlog_add,
    .overlaps = reltap_backlog_overlaps,
    .drain = reltap_backlog_drain,
    .descriptor = reltap_backlog_descriptor,
};

static const reltap_check_service CHECK = {
    .size = sizeof CHECK,
    .watch_checked = reltap_watch_checked,
    .check_pages = reltap_check_pages,
    .check_close = reltap_check_close,
};

const void *find_service(const char *name)
{
    static const struct {
        const char *name;
        const void *table;
    } SERVICES[] = {
        {RELTAP_SERVICE_PLUGIN, &PLUGIN},
        {RELTAP_SERVICE_LOG, &LOG},
        {RELTAP_SERVICE_EVENTS, &EVENTS},
        {RELTAP_SERVICE_HOOKS, &HOOKS},
        {RELTAP_SERVICE_ALLOC, &ALLOC},
        {RELTAP_SERVICE_THREADS, &THREADS_SERVICE},
        {RELTAP_SERVICE_MEMORY, &MEMORY_SERVICE},
        {RELTAP_SERVICE_OUTPUT, &OUTPUT_SERVICE},
        {RELTAP_SERVICE_REPORTS, &REPORTS_SERVICE},
        {RELTAP_SERVICE_STACKS, &STACKS_SERVICE},
        {RELTAP_SERVICE_BACKLOG, &BACKLOG},
        {RELTAP_SERVICE_CHECK, &CHECK},
        {RELTAP_SERVICE_MODULES, &MODULES_SERVICE},
    };
    for (size_t i = 0; name && i < sizeof SERVICES / sizeof *SERVICES; i++)
        if (strcmp(name, SERVICES[i].name) == 0)
            return SERVICES[i].table;
    return NULL;
}

/* A plugin as it was written for version 1. It uses every service, and adds `offset` to getppid. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

#include <reltap/plugin.h>

struct state {
    const reltap_plugin_service *plugin;
    const reltap_events_service *events;
    reltap_session *session;
    reltap_subscription *subscription;
};

static void on_release(const reltap_event *event, void *data)
{
    const struct state *state = data;
    if (event->cause == RELTAP_CAUSE_REPORTED)
        state->plugin->set_state(state->session, RELTAP_PLUGIN_ACTIVE,
                                 state->events->cause_name(event->cause));
}

static pid_t on_getppid(const reltap_link *link)
{
    return ((pid_t(*)(void))link->next)() + (pid_t)(intptr_t)link->data;
}

static int start(const reltap_host *host, struct state *state)
{
    const reltap_hooks_service *hooks = host->query(RELTAP_SERVICE_HOOKS);
    const reltap_alloc_service *alloc = host->query(RELTAP_SERVICE_ALLOC);
    const reltap_log_service *log = host->query(RELTAP_SERVICE_LOG);
    if (!state->plugin || !state->events || !hooks || !alloc || !log)
        return -ENOSYS;

    uint64_t offset = state->plugin->option(host->session, "offset", 0)->number;
    reltap_hook_options hook = {.size = sizeof hook,
                                .symbol = "getppid",
                                .function = (reltap_function)on_getppid,
                                .data = (void *)(uintptr_t)offset};
    reltap_subscribe_options subscribe = {.size = sizeof subscribe,
                                          .events = RELTAP_EVENT_RELEASE,
                                          .callback = on_release,
                                          .data = state};
    state->plugin->set_state(host->session, RELTAP_PLUGIN_READY, "nothing heard");
    log->message(host->session, RELTAP_LOG_WARNING, "the v1 plugin is open");
    int error = hooks->add_hook(host->session, &hook, NULL);
    if (!error)
        error = alloc->request_alignment(host->session, 512, 2048, NULL);
    if (!error)
        error = state->events->subscribe(host->session, &subscribe, &state->subscription);
    return error;
}

static int open_plugin(const reltap_host *host, void **result)
{
    struct state *state = calloc(1, sizeof *state);
    if (!state)
        return -ENOMEM;
    state->plugin = host->query(RELTAP_SERVICE_PLUGIN);
    state->events = host->query(RELTAP_SERVICE_EVENTS);
    state->session = host->session;
    int error = start(host, state);
    if (error)
        free(state);
    else
        *result = state;
    return error;
}

static void close_plugin(void *data)
{
    struct state *state = data;
    state->events->unsubscribe(state->subscription);
    free(state);
}

static void at_exit(void *data)
{
    (void)data;
    fputs("the v1 plugin saw the exit\n", stderr);
}

static const reltap_option options[] = {
    {.size = sizeof(reltap_option),
     .type = RELTAP_OPTION_SIZE,
     .name = "offset",
     .fallback = "0",
     .help = "what to add to the parent's pid"},
    {0},
};

const reltap_plugin_descriptor reltap_plugin_entry = {
    .size = sizeof reltap_plugin_entry,
    .abi_major = RELTAP_ABI_MAJOR,
    .abi_minor = RELTAP_ABI_MINOR,
    .name = "v1",
    .version = "1.0",
    .summary = "uses every service of version 1",
    .options = options,
    .open = open_plugin,
    .close = close_plugin,
    .at_exit = at_exit,
};

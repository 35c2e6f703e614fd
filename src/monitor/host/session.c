#include "monitor/host/session.h"

#include "base/error.h"
#include "base/intern.h"
#include "base/parse.h"
#include "base/thread.h"
#include "monitor/alloc/align.h"
#include "monitor/host/fork.h"
#include "patcher/lock.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint32_t reltap_abi_version(void)
{
    return RELTAP_ABI_MAJOR << 16 | RELTAP_ABI_MINOR;
}

const char *reltap_version(void)
{
    return RELTAP_VERSION;
}

static int refuse(int code, const char *function, const char *why)
{
    char message[128];
    stpcpy(stpcpy(message, function), why); /* printf is not safe inside a release */
    return fail_with(code, message);
}

int check_call(const void *handle, const char *function)
{
    if (thread_in_callback(thread_self()))
        return refuse(EDEADLK, function, " cannot be called from inside a callback");
    return handle ? 0 : refuse(EINVAL, function, ": the handle is NULL");
}

#define LOG_LEVELS "off|error|warning|info|debug"

static int level_from_environment(void)
{
    const char *text = secure_getenv("RELTAP_LOG");
    bool on;
    if (!text || !*text)
        return 0;
    return parse_bool(text, &on) ? on * RELTAP_LOG_INFO : parse_choice(text, LOG_LEVELS);
}

void session_log(const reltap_session *session, unsigned level, const char *format, ...)
{
    bool to_callback = session && session->options.log && level <= session->options.log_level;
    bool to_stderr = (int)level <= level_from_environment();
    if (!to_callback && !to_stderr)
        return;
    char message[1024];
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (to_callback)
        session->options.log(level, message, session->options.log_data);
    if (to_stderr)
        dprintf(STDERR_FILENO, "reltap[%d] %s: %s\n", getpid(), session ? session->name : "reltap",
                message);
    errno = saved_errno;
}

static int parse_sources(const char *setting, const char *text, unsigned *sources)
{
    static const char names[] = "none|off|auto|all|reloc|site|kernel";
    enum { RELOC = RELTAP_SOURCE_RELOC, SITE = RELTAP_SOURCE_SITE, KERNEL = RELTAP_SOURCE_KERNEL };
    static const unsigned meanings[] = {
        0,
        0,
        RELOC | SITE | SOURCES_AUTO,
        RELOC | SITE | KERNEL,
        RELOC,
        RELOC | SITE,
        RELOC | KERNEL,
    };
    char copy[128], *list = copy;
    bool none = false, bad = snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy;
    *sources = 0;
    for (char *item; !bad && (item = parse_item(&list, ','));) {
        int choice = parse_choice(item, names);
        bad = choice < 0;
        none |= !bad && !meanings[choice];
        *sources |= bad ? 0 : meanings[choice];
    }
    if (bad || none == !!*sources)
        return fail(EINVAL,
                    "%s is \"%s\": give auto, all, none, or a list of reloc, site and kernel",
                    setting, text);
    return 0;
}

static int choose_sources(const char *option, unsigned *sources)
{
    const char *variable = secure_getenv("RELTAP_SOURCES");
    int result = parse_sources("the sources option", option && *option ? option : "auto", sources);
    return result || !variable || !*variable ? result
                                             : parse_sources("RELTAP_SOURCES", variable, sources);
}

int session_open_child(const reltap_session *parent, const char *name, reltap_session **child)
{
    const char *lasting = intern(name);
    if (!lasting || !(*child = malloc(sizeof **child)))
        return fail_with(ENOMEM, "no memory for a session");
    **child =
        (reltap_session){.name = lasting, .sources = parent->sources, .options = parent->options};
    return 0;
}

int reltap_open(const reltap_session_options *options, reltap_session **session)
{
    reltap_session model = {0}, *opened = NULL;
    reltap_session_options *chosen = &model.options;
    int result = check_call(session, __func__);
    if (!result)
        result = struct_read(chosen, sizeof *chosen, options, "reltap_session_options");
    if (!result)
        result = choose_sources(chosen->sources, &model.sources);
    if (!result && level_from_environment() < 0)
        result =
            fail(EINVAL, "RELTAP_LOG is \"%s\": give one of " LOG_LEVELS, getenv("RELTAP_LOG"));
    if (!result)
        result = process_prepare();
    if (result)
        return result;

    const char *name = chosen->name ? chosen->name : program_invocation_short_name;
    chosen->name = chosen->sources = NULL;
    if (!chosen->log_level)
        chosen->log_level = RELTAP_LOG_WARNING;
    result = session_open_child(&model, name, &opened);
    if (!result)
        result = align_apply_setting(opened);
    if (result)
        reltap_close(opened);
    else
        *session = opened;
    return result;
}

void session_own(reltap_session *session, struct owned *owned, void (*end)(struct owned *))
{
    patcher_lock();
    *owned = (struct owned){.next = session->owned, .session = session, .end = end};
    session->owned = owned;
    patcher_unlock();
}

static bool unlink_owned(struct owned *owned)
{
    patcher_lock();
    struct owned **place = owned->session ? &owned->session->owned : &(struct owned *){NULL};
    while (*place && *place != owned)
        place = &(*place)->next;
    bool found = *place;
    if (found)
        *place = owned->next;
    patcher_unlock();
    return found;
}

int session_end(struct owned *owned, const char *function)
{
    int result = owned ? check_call(owned, function) : 0;
    if (result || !owned)
        return result;
    if (!unlink_owned(owned))
        return fail_with(EINVAL, "that handle has been ended already");
    owned->session = NULL;
    owned->end(owned);
    return 0;
}

int reltap_close(reltap_session *session)
{
    int result = session ? check_call(session, __func__) : 0;
    while (session && !result) {
        patcher_lock();
        struct owned *owned = session->owned;
        if (owned)
            session->owned = owned->next;
        patcher_unlock();
        if (!owned) {
            free(session);
            break;
        }
        owned->end(owned);
    }
    return result;
}

#include "monitor/session/session.h"

#include "base/error.h"
#include "base/intern.h"
#include "base/parse.h"
#include "base/thread.h"
#include "base/write.h"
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

#define LOG_LEVELS "off|error|warning|info|debug"

static int level_from_environment(void)
{
    const char *text = secure_getenv("RELTAP_LOG");
    bool on;
    if (!text || !*text)
        return 0;
    return parse_bool(text, &on) ? on * RELTAP_LOG_INFO : parse_choice(text, LOG_LEVELS);
}

int session_check_log_setting(void)
{
    if (level_from_environment() >= 0)
        return 0;
    return fail(EINVAL, "RELTAP_LOG is \"%s\": give one of " LOG_LEVELS, getenv("RELTAP_LOG"));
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
    if (to_stderr) {
        char prefix[128];
        snprintf(prefix, sizeof prefix, "reltap[%d] %s: ", getpid(),
                 session ? session->name : "reltap");
        write_error_line(prefix, message);
    }
    errno = saved_errno;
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

void session_own(reltap_session *session, struct owned *owned, void (*end)(struct owned *))
{
    patcher_lock();
    *owned = (struct owned){.next = session->owned, .session = session, .end = end};
    STORE(session->owned, owned, RELEASE);
    if (owned->next)
        STORE(owned->next->place, &owned->next, RELEASE);
    patcher_unlock();
}

static void unlink_at(struct owned **place)
{
    struct owned *owned = *place;
    if (owned->next)
        owned->next->place = place;
    STORE(*place, owned->next, RELEASE);
    owned->place = NULL;
}

static bool unlink_owned(struct owned *owned)
{
    patcher_lock();
    struct owned **place = owned->session ? &owned->session->owned : &(struct owned *){NULL};
    if (owned->place && *owned->place == owned)
        place = owned->place;
    while (*place && *place != owned)
        place = &(*place)->next;
    bool found = *place;
    if (found)
        unlink_at(place);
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
            unlink_at(&session->owned);
        patcher_unlock();
        if (!owned) {
            free(session);
            break;
        }
        owned->end(owned);
    }
    return result;
}

void reltap_log(reltap_session *session, uint32_t level, const char *message)
{
    level = level < RELTAP_LOG_ERROR ? RELTAP_LOG_ERROR : level;
    if (message)
        session_log(session, level > RELTAP_LOG_DEBUG ? RELTAP_LOG_DEBUG : level, "%s", message);
}

/* Opening a session, with the settings of its options and of the environment. */
#include "base/error.h"
#include "base/parse.h"
#include "monitor/control/fork.h"
#include "monitor/hooks/align.h"
#include "monitor/session/session.h"

#include <errno.h>
#include <reltap/events.h>
#include <stdio.h>
#include <stdlib.h>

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

int reltap_open(const reltap_session_options *options, reltap_session **session)
{
    reltap_session model = {0}, *opened = NULL;
    reltap_session_options *chosen = &model.options;
    int result = check_call(session, __func__);
    if (!result)
        result = struct_read(chosen, sizeof *chosen, options, "reltap_session_options");
    if (!result)
        result = choose_sources(chosen->sources, &model.sources);
    if (!result)
        result = session_check_log_setting();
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

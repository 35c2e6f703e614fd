/* For LD_PRELOAD: loads the plugins that RELTAP_PLUGINS names into an unmodified program. */
#include "base/parse.h"
#include "base/write.h"

#include <errno.h>
#include <reltap/reltap.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_BAD_SETTING = 2 };

static reltap_session *session;

static void print_line(uint32_t level, const char *message, void *data)
{
    write_error_line("reltap: ", message);
}

/* A job must not start without the plugins that were asked for. But once patch-audit has started
 * one, a descendant that cannot have them, say after dropping privileges, should not fail it. */
static void refuse(const char *message)
{
    print_line(RELTAP_LOG_ERROR, message, NULL);
    const char *run = secure_getenv("RELTAP_RUN");
    if (!run || strtol(run, NULL, 10) == getpid())
        _exit(EXIT_BAD_SETTING);
}

/* Semicolons separate plugins, and so does a comma after a name with no options. */
static char *next_spec(char **list)
{
    *list += strspn(*list, ",; \t\n");
    bool bare = (*list)[strcspn(*list, ",;:")] == ',';
    return parse_item(list, bare ? ',' : ';');
}

static void load_plugins(const char *setting)
{
    char *copy = strdup(setting), *list = copy;
    if (!copy) {
        refuse("out of memory");
        return;
    }
    for (const char *spec; (spec = next_spec(&list));)
        if (reltap_load_plugin(session, spec, NULL) < 0)
            refuse(reltap_error());
    free(copy);
}

__attribute__((constructor)) static void start(void)
{
    int saved = errno;
    const char *setting = secure_getenv("RELTAP_PLUGINS");
    reltap_session_options options = {
        .size = sizeof options,
        .name = "preload",
        /* With RELTAP_LOG the library prints them itself. */
        .log = secure_getenv("RELTAP_LOG") ? NULL : print_line,
    };
    if (reltap_open(&options, &session) < 0)
        refuse(reltap_error());
    else
        load_plugins(setting ? setting : "stats");
    errno = saved;
}

/* AddressSanitizer stops a program unless it is the first library, lest an earlier one replace
 * malloc. This one replaces nothing. */
RELTAP_API const char *__asan_default_options(void);
__attribute__((no_sanitize("address", "thread", "undefined"))) const char *
__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* For LD_PRELOAD: loads the plugins that RELTAP_PLUGINS names into an unmodified program.
 *
 * A preloaded library's constructor runs after those of the libraries that the program links. But
 * before its constructors, nearly every object calls the shim, which calls here. So plugins open
 * inside the first object to start after libc. The loader then takes that object for constructed,
 * so a plugin that might use it waits for a better moment, at the latest our own constructor. */
#include "base/parse.h"
#include "base/sys.h"
#include "base/write.h"
#include "preload/startup.h"

#include <errno.h>
#include <fcntl.h>
#include <reltap/reltap.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_BAD_SETTING = 2 };

/* Never freed, and made before any plugin listens, since it would hear that as the program's. */
struct request {
    struct request *next;
    uint32_t needs; /* reltap_plugin_need bits */
    bool waits;
    char spec[];
};

static reltap_session *session;
static struct request *requests;
static bool may_exit;

static void print_line(uint32_t level, const char *message, void *data)
{
    write_error_line("reltap: ", message);
}

/* Whether the process is so near a limit that a sound plugin may fail to load. The loader's errors
 * do not tell that apart from a bad file. */
static bool is_near_a_limit(void)
{
    enum { ROOM = 32 << 20 };
    int ends[2] = {0};
    void *room = sys_map(ROOM);
    if (!room)
        return true;
    sys_unmap(room, ROOM);
    long status = sys2(SYS_pipe2, (long)ends, O_CLOEXEC);
    for (size_t i = 0; status == 0 && i < COUNT(ends); i++)
        sys2(SYS_close, ends[i], 0);
    return status < 0;
}

/* A job must not start without the plugins that were asked for, unless it has no room for them. And
 * once patch-audit has started one, a descendant that cannot have them, say after dropping
 * privileges, should not fail it. */
static void refuse(const char *message)
{
    print_line(RELTAP_LOG_ERROR, message, NULL);
    if (may_exit && !is_near_a_limit()) /* with no last call for the plugins that are open */
        sys2(SYS_exit_group, EXIT_BAD_SETTING, 0);
}

/* Semicolons separate plugins, and so does a comma after a name with no options. */
static char *next_spec(char **list)
{
    *list += strspn(*list, ",; \t\n");
    bool bare = (*list)[strcspn(*list, ",;:")] == ',';
    return parse_item(list, bare ? ',' : ';');
}

static void note_needs(const reltap_plugin_info *info, void *request)
{
    ((struct request *)request)->needs = info->needs;
}

static void read_requests(void)
{
    const char *setting = secure_getenv("RELTAP_PLUGINS"), *run = secure_getenv("RELTAP_RUN");
    may_exit = !run || strtol(run, NULL, 10) == getpid();
    reltap_session_options options = {
        .size = sizeof options,
        .name = "preload",
        /* With RELTAP_LOG the library prints them itself. */
        .log = secure_getenv("RELTAP_LOG") ? NULL : print_line,
    };
    if (reltap_open(&options, &session) < 0) {
        refuse(reltap_error());
        return;
    }
    char *copy = strdup(setting ? setting : "stats"), *list = copy;
    struct request **end = &requests;
    const char *spec = "";
    while (copy && (spec = next_spec(&list)) &&
           (*end = calloc(1, sizeof **end + strlen(spec) + 1))) {
        memcpy((*end)->spec, spec, strlen(spec));
        if (!((*end)->waits = reltap_inspect_plugin(spec, note_needs, *end) == 0))
            refuse(reltap_error());
        end = &(*end)->next;
    }
    if (spec)
        refuse("out of memory");
    free(copy);
}

/* Loads the plugins that have no needs but those in `met`. Loading one starts other objects, which
 * leads back here. */
static void load_plugins(uint32_t met)
{
    static bool busy, begun;
    if (!CAS(busy, &(bool){false}, true))
        return;
    int saved_errno = errno;
    if (!begun)
        read_requests();
    begun = true;
    for (struct request *request = requests; request; request = request->next) {
        if (!request->waits || request->needs & ~met)
            continue;
        if (reltap_load_plugin(session, request->spec, NULL) < 0)
            refuse(reltap_error());
        request->waits = false;
    }
    errno = saved_errno;
    STORE(busy, false, RELEASE);
}

/* The shim's call: returns whether the object that holds `inside` is one of the start-up objects.
 */
RELTAP_API int reltap_preload_starting(const void *inside);
int reltap_preload_starting(const void *inside)
{
    struct startup_object object = startup_find(inside);
    /* An object that does not link libc can start before libc has set its variables. */
    if (object.found && environ)
        load_plugins(object.has_constructors ? 0 : RELTAP_NEEDS_LIBRARIES);
    return object.found;
}

__attribute__((constructor)) static void start(void)
{
    startup_find(NULL);
    load_plugins(UINT32_MAX);
}

/* AddressSanitizer stops a program unless it is the first library, lest an earlier one replace
 * malloc. This one replaces nothing. */
RELTAP_API const char *__asan_default_options(void);
__attribute__((no_sanitize("address", "thread", "undefined"))) const char *
__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

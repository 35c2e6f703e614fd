/* Loads the plugins that RELTAP_PLUGINS names. */
#include "preload/requests.h"

#include "base/parse.h"
#include "base/sys.h"
#include "base/write.h"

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
    bool serves_mpi; /* a job is no worse off without it, and so starts anyway */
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
static void refuse(const char *message, bool start_anyway)
{
    print_line(RELTAP_LOG_ERROR, message, NULL);
    if (may_exit && !start_anyway && !is_near_a_limit())
        sys2(SYS_exit_group, EXIT_BAD_SETTING, 0); /* with no last call for the open plugins */
}

static void note_needs(const reltap_plugin_info *info, void *request)
{
    ((struct request *)request)->needs = info->needs;
}

/* Returns false if memory has run out. */
static bool add_request(const char *name, const char *options, bool is_part)
{
    struct request **end = &requests;
    while (*end)
        end = &(*end)->next;
    struct request *request = calloc(1, sizeof *request + strlen(name) + strlen(options) + 1);
    if (!(*end = request))
        return false;
    stpcpy(stpcpy(request->spec, name), options);
    request->serves_mpi = is_part || parse_names_plugin(name, "mpi");
    int result = reltap_inspect_plugin(request->spec, note_needs, request);
    request->waits = result == 0;
    if (result < 0 && !(is_part && result == -ENOENT))
        refuse(reltap_error(), request->serves_mpi && result != -EINVAL);
    return true;
}

static const struct request *find_request(const char *name)
{
    const struct request *request = requests;
    while (request && !parse_names_plugin(request->spec, name))
        request = request->next;
    return request;
}

/* `mpi` brings those of the import plugins that are installed and not listed, with its options. */
static bool add_parts_of_mpi(void)
{
    static const char *const PARTS[] = {"openmpi", "libfabric", "ucx"};
    const struct request *mpi = find_request("mpi");
    for (size_t i = 0; mpi && mpi->waits && i < COUNT(PARTS); i++)
        if (!find_request(PARTS[i]) && !add_request(PARTS[i], strchrnul(mpi->spec, ':'), true))
            return false;
    return true;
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
        refuse(reltap_error(), false);
        return;
    }
    char *copy = strdup(setting ? setting : "stats"), *list = copy;
    const char *spec = "";
    while (copy && (spec = parse_plugin_spec(&list)) && add_request(spec, "", false))
        continue;
    if (spec || !add_parts_of_mpi())
        refuse("out of memory", true);
    free(copy);
}

void reltap_load_requested(uint32_t met)
{
    static bool begun;
    if (!begun)
        read_requests();
    begun = true;
    for (struct request *request = requests; request; request = request->next) {
        if (!request->waits || request->needs & ~met)
            continue;
        if (reltap_load_plugin(session, request->spec, NULL) < 0)
            refuse(reltap_error(), request->serves_mpi);
        request->waits = false;
    }
}

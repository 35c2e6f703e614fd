#include "loading.h"

#include <sys/wait.h>

struct plugin load_plugin(const char *spec)
{
    struct plugin plugin;
    assert_int_equal(reltap_open(NULL, &plugin.session), 0);
    if (reltap_load_plugin(plugin.session, spec, &plugin.handle) < 0)
        fail_msg("%s", reltap_error());
    return plugin;
}

void close_plugin(struct plugin plugin)
{
    assert_int_equal(reltap_close(plugin.session), 0);
}

static reltap_plugin_status status_of(struct plugin plugin)
{
    reltap_plugin_status status = {.size = sizeof status};
    assert_int_equal(reltap_get_plugin_status(plugin.handle, &status), 0);
    return status;
}

uint32_t state_of(struct plugin plugin)
{
    return status_of(plugin).state;
}

void check_state(struct plugin plugin, uint32_t state, const char *part, const char *file, int line)
{
    reltap_plugin_status status = status_of(plugin);
    if (status.state == state && strstr(status.detail, part))
        return;
    fprintf(stderr, "the state is %u (%s), not %u (%s)\n", status.state, status.detail, state,
            part);
    _fail(file, line);
}

struct window {
    char *buffer;
    void (*meanwhile)(char *buffer);
    atomic_int opened, used;
};

static void hold_window_open(const reltap_event *event, void *data)
{
    struct window *window = data;
    if (event->address == window->buffer && !atomic_exchange(&window->opened, 1))
        await(&window->used, 1);
}

static void *use_window(void *data)
{
    struct window *window = data;
    await(&window->opened, 1);
    window->meanwhile(window->buffer);
    window->used = 1;
    return NULL;
}

/* The subscription that waits is the newest, so the plugin's has had the event by then. */
void discard_around(char *buffer, void (*meanwhile)(char *buffer))
{
    struct window window = {buffer, meanwhile, 0, 0};
    reltap_subscription *waiter = subscribe(RELTAP_EVENT_RELEASE, 0, hold_window_open, &window);
    pthread_t thread = spawn(use_window, &window);
    discard_buffer(buffer, 'b');
    join(thread);
    assert_ok(reltap_unsubscribe(waiter));
}

static void assert_succeeds(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static pid_t bare_fork(void)
{
    return (pid_t)inline_syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0, 0);
}

void assert_cuts_are_noticed(bool (*hits)(const char *buffer), bool checks_shared)
{
    int file = memfd_create("buffer", 0), access = PROT_READ | PROT_WRITE;
    assert_int_equal(ftruncate(file, BUFFER_SIZE), 0);
    char *private = memset(mmap(NULL, BUFFER_SIZE, access, MAP_PRIVATE, file, 0), 'a', BUFFER_SIZE);
    assert_false(hits(private));
    assert_false(hits(private));

    char *shared = memset(mmap(NULL, BUFFER_SIZE, access, MAP_SHARED, file, 0), 'a', BUFFER_SIZE);
    assert_false(hits(shared));
    assert_int_equal(hits(shared), checks_shared);
    pid_t child = bare_fork();
    if (!child)
        _exit(inline_syscall(SYS_ftruncate, file, 0, 0, 0, 0, 0) ||
              inline_syscall(SYS_ftruncate, file, BUFFER_SIZE, 0, 0, 0, 0));
    assert_succeeds(child);
    assert_false(hits(memset(shared, 'b', BUFFER_SIZE)));
    assert_int_equal(hits(shared), checks_shared);
}

void assert_child_misses(bool (*hits)(const char *buffer), const char *cached)
{
    pid_t child = bare_fork();
    if (!child)
        _exit(hits(cached));
    assert_succeeds(child);
    assert_true(hits(cached));
}

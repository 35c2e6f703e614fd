#include "process.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

static void call(void *test)
{
    ((void (*)(void))test)();
}

void run_isolated(void **state)
{
    in_child(call, *state, PATIENCE_SECONDS);
}

void give_up(const char *format, ...)
{
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    say_skipped("%s", reason);
    _exit(77);
}

void in_fork(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        body();
        _exit(0);
    }
    int status = -1;
    while (waitpid(child, &status, 0) < 0)
        assert_int_equal(errno, EINTR);
    assert_int_equal(status, 0);
}

static void *require(void *result)
{
    if (!result) {
        fprintf(stderr, "%s\n", dlerror());
        abort();
    }
    return result;
}

void assert_ends_with_last_thread(void (*body)(void))
{
    pid_t child = fork();
    if (child == 0) {
        body();
        pthread_exit(NULL);
    }
    int status = -1;
    for (time_t end = time(NULL) + PATIENCE_SECONDS / 2; !waitpid(child, &status, WNOHANG);
         linger())
        if (time(NULL) > end)
            kill(child, SIGKILL); /* the only signal that would end it */
    assert_int_equal(status, 0);
}

void *load(const char *path, int flags)
{
    return require(dlopen(path, flags));
}

void *find(void *handle, const char *name)
{
    return require(dlsym(handle, name));
}

void unload(void *handle)
{
    assert_int_equal(dlclose(handle), 0);
}

bool is_loaded(const char *path)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (handle)
        unload(handle);
    return handle;
}

void load_and_unmap(void *address, size_t length)
{
    char range[64];
    snprintf(range, sizeof range, "%p %zu", address, length);
    setenv("RELEASER_UNMAPS", range, 1);
    load(FIXTURE("releaser"), RTLD_LAZY);
}

void *load_cxx(void)
{
    if (access(FIXTURE("cxx"), R_OK) != 0)
        give_up("there is no C++ compiler");
    return load(FIXTURE("cxx"), RTLD_LAZY);
}

pthread_t spawn(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, body, argument), 0);
    return thread;
}

void *join(pthread_t thread)
{
    void *result = NULL;
    assert_int_equal(pthread_join(thread, &result), 0);
    return result;
}

void await(const atomic_int *counter, int value)
{
    while (*counter < value)
        sched_yield();
}

void await_progress(const atomic_int *counter, int steps)
{
    await(counter, *counter + steps);
}

void linger(void)
{
    usleep(30000);
}

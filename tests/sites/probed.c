/* Takes the steps that its argument spells, and exits 0 if each went as it should:
 *   s, c   subscribes, closes
 *   r      releases a page by name and a block inside free; a subscriber must hear each once
 *   u, d   sets and deletes a uprobe on munmap, which must have fired for each release between
 *   p      calls `pause_here`, for a debugger to stop at
 * With `libc` it prints where its C library is. */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : quit(#condition, 1))

enum { SKIPPED = 77, BLOCK = 64 << 20 };

static reltap_session *session;
static char *volatile target;
static volatile int heard;
static long releases;

__attribute__((noreturn)) static void quit(const char *why, int status)
{
    printf("%s%s\n", status == SKIPPED ? "" : "failed: ", why);
    exit(status);
}

static void on_release(const reltap_event *event, void *data)
{
    heard += (uintptr_t)(target - (char *)event->address) < event->length;
}

static void start(void)
{
    const reltap_subscribe_options options = {
        .size = sizeof options, .events = RELTAP_EVENT_RELEASE, .callback = on_release};
    reltap_subscription *subscription;
    reltap_coverage coverage = {.size = sizeof coverage};
    REQUIRE(!reltap_open(NULL, &session) && !reltap_subscribe(session, &options, &subscription));
    REQUIRE(!reltap_get_coverage(subscription, &coverage) && coverage.cacheable);
}

static void release(void)
{
    target = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    heard = 0;
    REQUIRE(munmap(target, 1) == 0 && heard == !!session);
    target = malloc(BLOCK);
    heard = 0;
    free(target);
    REQUIRE(heard == !!session);
    releases += 2;
}

static int set_uprobe(const Dl_info *libc, const char *function)
{
    char type[16] = "";
    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    REQUIRE(strstr(libc->dli_fname, "/private/"));
    if (!file || !fgets(type, sizeof type, file))
        quit("no uprobe can be set here", SKIPPED);
    fclose(file);
    struct perf_event_attr probe = {.size = sizeof probe,
                                    .type = (uint32_t)strtoul(type, NULL, 10),
                                    .config1 = (uintptr_t)libc->dli_fname,
                                    .config2 = (uintptr_t)(function - (char *)libc->dli_fbase)};
    int uprobe = (int)syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0);
    if (uprobe < 0)
        quit("no uprobe can be set here", SKIPPED);
    releases = 0;
    return uprobe;
}

__attribute__((noinline)) static void pause_here(void)
{
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    Dl_info libc;
    const char *function = dlsym(RTLD_NEXT, "munmap");
    REQUIRE(argc == 2 && dladdr(function, &libc));
    if (!strcmp(argv[1], "libc"))
        return printf("%s", libc.dli_fname) < 0;
    int uprobe = -1;
    long fired = 0;
    for (const char *step = argv[1]; *step; step++) {
        if (*step == 's')
            start();
        else if (*step == 'c' && !reltap_close(session))
            session = NULL;
        else if (*step == 'r')
            release();
        else if (*step == 'u')
            uprobe = set_uprobe(&libc, function);
        else if (*step == 'd')
            REQUIRE(read(uprobe, &fired, sizeof fired) > 0 && fired >= releases && !close(uprobe));
        else
            pause_here();
    }
    return puts("all went well") < 0;
}

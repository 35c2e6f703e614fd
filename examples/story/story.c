/* reltap-story: a registration cache that does not hear releases sends the wrong bytes. */
#include "device.h"

#include <malloc.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TRIES = 8, TIMED_GETS = 2000 };

static struct device device;
static reltap_session *session;
static reltap_cache *cache;

static _Noreturn void die(const char *why)
{
    fprintf(stderr, "reltap-story: %s\n", why);
    exit(1);
}

static void require(int result)
{
    if (result < 0)
        die(reltap_error());
}

static char *new_message(char letter)
{
    char *message = malloc(MESSAGE);
    if (!message)
        die("no memory");
    return memset(message, letter, MESSAGE);
}

/* What one send did. */
struct sending {
    bool registered;
    long wrong;
};

static long transmit(const reltap_region *region, const char *message)
{
    long wrong = device.send ? device.send(region, message) : 0;
    if (wrong < 0)
        die(strerror((int)-wrong));
    return wrong;
}

/* The cache that everyone writes first. */
static reltap_region remembered;

static void forget_address(void)
{
    if (remembered.address)
        device.options.deregister_region(&remembered, device.options.data);
    remembered.address = NULL;
}

static int remember_address(char *message)
{
    forget_address();
    reltap_region region = {.size = sizeof region, .address = message, .length = MESSAGE};
    int result = device.options.register_region(&region, device.options.data);
    if (result == 0)
        remembered = region;
    return result;
}

static struct sending send_by_address(char *message)
{
    bool miss = remembered.address != message;
    if (miss && remember_address(message) < 0)
        die("cannot pin the buffer");
    return (struct sending){miss, transmit(&remembered, message)};
}

static reltap_cache_statistics statistics(void)
{
    reltap_cache_statistics now = {.size = sizeof now};
    require(reltap_cache_get_statistics(cache, &now));
    return now;
}

static struct sending send_by_reltap(char *message)
{
    uint64_t before = statistics().registrations;
    const reltap_region *region;
    require(reltap_cache_get(cache, message, MESSAGE, 0, &region));
    long wrong = transmit(region, message);
    require(reltap_cache_put(cache, region));
    return (struct sending){statistics().registrations != before, wrong};
}

static void print_sending(const char *what, struct sending sending)
{
    printf("    %-36s %s", what, sending.registered ? "registers" : "cache hit");
    if (device.send)
        printf(", %ld of %d bytes wrong%s", sending.wrong, MESSAGE, sending.wrong ? ": STALE" : "");
    putchar('\n');
}

/* Returns how many bytes arrived wrong. */
static long tell(const char *title, struct sending (*send)(char *message))
{
    struct sending first, again, reused;
    bool same = false;
    for (int try = 0; try < TRIES && !same; try++) {
        forget_address();
        char *message = new_message('a');
        uintptr_t address = (uintptr_t)message;
        first = send(message);
        again = send(message);
        free(message);
        message = new_message('b');
        same = (uintptr_t)message == address;
        reused = send(message);
        free(message);
    }
    forget_address();
    printf("\n%s\n", title);
    print_sending("malloc, fill, send", first);
    print_sending("send again", again);
    print_sending(same ? "free, malloc (same address), send" : "free, malloc (new address), send",
                  reused);
    return first.wrong + again.wrong + reused.wrong;
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_gets(uint32_t flags)
{
    reltap_cache_options options = device.options;
    options.flags = flags;
    reltap_cache *timed;
    require(reltap_cache_open(session, &options, &timed));
    char *message = new_message('c');
    double start = now_ns();
    for (int i = 0; i < TIMED_GETS; i++) {
        const reltap_region *region;
        require(reltap_cache_get(timed, message, MESSAGE, 0, &region));
        require(reltap_cache_put(timed, region));
    }
    double each = (now_ns() - start) / TIMED_GETS;
    require(reltap_cache_close(timed));
    free(message);
    return each;
}

static void tell_time(void)
{
    double every_time = time_gets(RELTAP_CACHE_OFF), cached = time_gets(0);
    printf("\nWhat pinning costs each of %d sends from one buffer\n", TIMED_GETS);
    printf("    %-36s %9.0f ns\n", "registering every time", every_time);
    printf("    %-36s %9.0f ns\n", "reltap's cache", cached);
    printf("    %-36s %9.0f ns (%.1f %%)\n", "time saved", every_time - cached,
           100 * (1 - cached / every_time));
}

static const char *why_not_pinned(void)
{
    char *message = new_message('p');
    int result = remember_address(message);
    forget_address();
    free(message);
    return result < 0 ? strerror(-result) : NULL;
}

static bool choose_device(void)
{
#ifdef HAVE_URING
    const char *denial = open_fixed_buffers(&device);
#else
    const char *denial = "built without liburing";
#endif
    if (!denial && !(denial = why_not_pinned())) {
        printf("Sending %d KiB through io_uring's fixed buffers, which pin pages as an RDMA card "
               "does.\n",
               MESSAGE / 1024);
        return true;
    }
    printf("io_uring is not available here (%s), so the stale bytes cannot be shown.\n", denial);
    open_locked_pages(&device);
    if ((denial = why_not_pinned()))
        printf("Nor can mlock pin %d KiB (%s): raise ulimit -l.\n", MESSAGE / 1024, denial);
    else
        puts("Pinning with mlock instead. A hit after the free is a hit on pages that are gone.");
    return !denial;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        fputs("usage: reltap-story\nShows what a registration cache needs reltap for.\n", stderr);
        return strcmp(argv[1], "--help") == 0 ? 0 : 2;
    }
    /* glibc raises this threshold as blocks are freed, and both caches should meet the same one. */
    mallopt(M_MMAP_THRESHOLD, MESSAGE / 2);
    if (!choose_device())
        return 0;
    tell("A cache keyed by address", send_by_address);

    require(reltap_open(NULL, &session));
    require(reltap_cache_open(session, &device.options, &cache));
    long wrong = tell("reltap's cache", send_by_reltap);
    reltap_cache_statistics now = statistics();
    if (!now.caching)
        printf("    It registers every time: %s\n", now.reason);
    tell_time();
    require(reltap_close(session));
    return wrong != 0;
}

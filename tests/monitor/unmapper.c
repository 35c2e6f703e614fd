/* A program to run under a checking tool. Exits with 0 if its releases were heard. */
#include <pthread.h>
#include <reltap/reltap.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LENGTH = 64 << 10, THREADS = 2, ROUNDS = 20 };

/* clang links TSan's munmap into the program, so calls of it pass no relocation, and under TSan
 * site is off. That leaves the kernel source, which serves only watchers. */
#ifdef __clang__
enum { ONLY_WATCHERS_HEAR = __has_feature(thread_sanitizer) };
#else
enum { ONLY_WATCHERS_HEAR = 0 };
#endif

static reltap_session *session;
static reltap_subscription *subscription;
static void *_Atomic targets[THREADS];
static atomic_int heard;
static atomic_uint events_heard;

static void on_release(const reltap_event *event, void *data)
{
    for (int i = 0; i < THREADS; i++) {
        void *expected = event->address;
        if (expected && atomic_compare_exchange_strong(&targets[i], &expected, NULL))
            heard++;
    }
}

/* It is instrumented, so it must not be called where the tool is not ready for that. */
static void on_anything(const reltap_event *event, void *data)
{
    events_heard |= event->type;
}

static void *unmap_some(void *target)
{
    for (int i = 0; i < ROUNDS; i++) {
        void *pages =
            mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        reltap_watch(subscription, pages, LENGTH);
        *(void *_Atomic *)target = pages;
        munmap(pages, LENGTH);
        reltap_sync(session);
        reltap_unwatch(subscription, pages, LENGTH);
        void *volatile block = malloc(1 << 20);
        free(block);
    }
    return NULL;
}

int main(void)
{
    const reltap_subscribe_options options = {.size = sizeof options,
                                              .events = RELTAP_EVENT_RELEASE,
                                              .flags = RELTAP_SUBSCRIBE_WATCHED,
                                              .callback = on_release};
    const reltap_subscribe_options everything = {.size = sizeof everything,
                                                 .events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_MAP |
                                                           RELTAP_EVENT_ALLOCATE |
                                                           RELTAP_EVENT_FREE,
                                                 .callback = on_anything};
    reltap_coverage coverage = {.size = sizeof coverage};
    if (reltap_open(NULL, &session) || reltap_subscribe(session, &options, &subscription) ||
        reltap_subscribe(session, &everything, NULL) ||
        reltap_get_coverage(subscription, &coverage)) {
        fprintf(stderr, "%s\n", reltap_error());
        return 1;
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, unmap_some, (void *)&targets[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("heard %d of %d; %s\n", heard, THREADS * ROUNDS, coverage.reason);
    return reltap_close(session) || heard != THREADS * ROUNDS ||
           !(ONLY_WATCHERS_HEAR || (events_heard & RELTAP_EVENT_RELEASE)) ||
           !(coverage.ways & RELTAP_WAY_IMPORTED);
}

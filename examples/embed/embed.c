/* Embedding in three calls. Build with: cc embed.c $(pkg-config --cflags --libs reltap) */
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>

static _Atomic unsigned long released;

static void on_release(const reltap_event *event, void *data)
{
    released += event->length; /* may run inside malloc: no locks, no allocation */
}

int main(void)
{
    reltap_session *session;
    reltap_subscribe_options options = {
        .size = sizeof options, .events = RELTAP_EVENT_RELEASE, .callback = on_release};
    if (reltap_open(NULL, &session) < 0 || reltap_subscribe(session, &options, NULL) < 0)
        return fprintf(stderr, "%s\n", reltap_error()), 1;
    void *volatile block = malloc(64 << 20);
    free(block); /* glibc unmaps it, and we hear first */
    reltap_close(session);
    printf("%lu MiB released\n", released >> 20);
}

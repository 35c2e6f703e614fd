/* An MPI rank that makes one of Open MPI's registration caches, as its transports do, and prints
 * what it reads through it: 'b' is right and 'a' is stale.
 *
 * The argument is "bridge", or "silent" for a hook that is never called. */
#include "bridge.h"
#include "importing/buffers.h"

#include <mpi.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/memoryhooks/memory_internal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct registration {
    mca_rcache_base_registration_t super;
    struct pin pin;
};

static mca_rcache_base_module_t *rcache;
static int registrations;

static int on_register(void *data, void *base, size_t size, mca_rcache_base_registration_t *made)
{
    ((struct registration *)made)->pin = pin_byte(base);
    registrations++;
    return OPAL_SUCCESS;
}

static int on_deregister(void *data, mca_rcache_base_registration_t *registration)
{
    unpin(((struct registration *)registration)->pin);
    return OPAL_SUCCESS;
}

static mca_rcache_base_registration_t *get(char *buffer)
{
    mca_rcache_base_registration_t *registration;
    assert_int_equal(rcache->rcache_register(rcache, buffer, BUFFER_SIZE, 0, MCA_RCACHE_ACCESS_ANY,
                                             &registration),
                     OPAL_SUCCESS);
    return registration;
}

static char read_through_rcache(char *buffer)
{
    mca_rcache_base_registration_t *registration = get(buffer);
    char byte = read_pin(((struct registration *)registration)->pin);
    rcache->rcache_deregister(rcache, registration);
    return byte;
}

static const char *look_up(char *buffer)
{
    int before = registrations;
    read_through_rcache(buffer);
    return registrations == before ? "hit" : "miss";
}

static void replace_buffers(void)
{
    char *buffer = map_buffer(NULL, 'a');
    read_through_rcache(buffer);
    printf("again: %s\n", look_up(buffer));
    replace_buffer(buffer, 'b');
    printf("munmap: %c\n", read_through_rcache(buffer));

    /* Registrations start at a page, and so must the byte that is compared. */
    buffer = allocate_buffer('a');
    size_t to_page = -(uintptr_t)buffer % (uintptr_t)getpagesize();
    read_through_rcache(buffer + to_page);
    free(buffer);
    printf("free: %c\n", read_through_rcache(allocate_buffer('b') + to_page));
}

static void report_too_much(reltap_session *session)
{
    char *buffer = map_buffer(NULL, 'a');
    mca_rcache_base_registration_t *in_use = get(buffer);
    reltap_report_release(session, buffer, BUFFER_SIZE, RELTAP_FLAG_CONSERVATIVE);
    rcache->rcache_deregister(rcache, in_use);
    printf("too wide: %s\n", look_up(buffer));

    in_use = get(buffer);
    reltap_report_release(session, NULL, UINT64_MAX, RELTAP_FLAG_CONSERVATIVE);
    rcache->rcache_deregister(rcache, in_use);
    printf("everything: %s\n", look_up(buffer));
}

int main(int argc, char **argv)
{
    static char name[] = "test";
    reltap_session *session = NULL;
    if (argc > 1 && strcmp(argv[1], "silent") == 0)
        opal_mem_hooks_set_support(OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT);
    else if (reltap_open(NULL, &session) < 0 || bridge_start(session) < 0)
        puts("no bridge");

    MPI_Init(&argc, &argv);
    mca_rcache_base_resources_t resources = {name, NULL, sizeof(struct registration), on_register,
                                             on_deregister};
    rcache = mca_rcache_base_module_create("grdma", NULL, &resources);
    assert_non_null(rcache);
    replace_buffers();
    if (session)
        report_too_much(session);
    mca_rcache_base_module_destroy(rcache);
    MPI_Finalize();
    return reltap_close(session);
}

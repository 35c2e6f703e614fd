#include "grdma.h"

#include <mpi.h>
#include <opal/mca/rcache/base/base.h>
#include <stdlib.h>

struct registration {
    mca_rcache_base_registration_t super;
    struct pin pin;
};

static mca_rcache_base_module_t *rcache;
atomic_int registrations;
void (*after_pinning)(char *buffer);

static int on_register(void *data, void *base, size_t size, mca_rcache_base_registration_t *made)
{
    ((struct registration *)made)->pin = pin_byte(base);
    registrations++;
    if (after_pinning)
        after_pinning(base);
    return OPAL_SUCCESS;
}

static int on_deregister(void *data, mca_rcache_base_registration_t *registration)
{
    unpin(((struct registration *)registration)->pin);
    return OPAL_SUCCESS;
}

/* It starts MPI as a job of one rank, which opens no socket. */
bool open_rcache(void)
{
    static char name[] = "test";
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    assert_int_equal(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0}), MPI_SUCCESS);
    mca_rcache_base_resources_t resources = {name, NULL, sizeof(struct registration), on_register,
                                             on_deregister};
    rcache = mca_rcache_base_module_create("grdma", NULL, &resources);
    assert_non_null(rcache);
    return true;
}

void close_rcache(void)
{
    mca_rcache_base_module_destroy(rcache);
    assert_int_equal(MPI_Finalize(), MPI_SUCCESS);
}

void *hold_registration(char *buffer)
{
    mca_rcache_base_registration_t *registration;
    assert_int_equal(rcache->rcache_register(rcache, buffer, BUFFER_SIZE, 0, MCA_RCACHE_ACCESS_ANY,
                                             &registration),
                     OPAL_SUCCESS);
    return registration;
}

void drop_registration(void *registration)
{
    rcache->rcache_deregister(rcache, registration);
}

char read_through_rcache(char *buffer)
{
    struct registration *registration = hold_registration(buffer);
    char byte = read_pin(registration->pin);
    drop_registration(registration);
    return byte;
}

/* A process for the mpi group, with UCX's registration cache or else Open MPI's, which knows
 * nothing of reltap. It prints the nanoseconds of: an mmap and munmap of a page that is never
 * registered; an ftruncate of a file that is not mapped, beside 1,000 and then 30,000 file
 * mappings; and with UCX, a hit. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 41, CALLS = 500 };

#ifdef HAVE_UCX
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>

static ucs_rcache_t *cache;

static ucs_status_t pin(void *context, ucs_rcache_t *owner, void *argument,
                        ucs_rcache_region_t *region, uint16_t flags)
{
    return UCS_OK;
}

static void unpin(void *context, ucs_rcache_t *owner, ucs_rcache_region_t *region)
{
}

static void open_cache(void)
{
    static const ucs_rcache_ops_t ops = {.mem_reg = pin, .mem_dereg = unpin};
    ucs_rcache_params_t parameters = {.region_struct_size = sizeof(ucs_rcache_region_t),
                                      .ucm_events = UCM_EVENT_VM_UNMAPPED,
                                      .ops = &ops};
    parameters.alignment = parameters.max_alignment = (size_t)getpagesize();
    parameters.max_regions = parameters.max_size = parameters.max_unreleased = SIZE_MAX;
    if (ucs_rcache_create(&parameters, "bench", NULL, &cache) != UCS_OK)
        exit(1);
}

static void hit(void)
{
    static char buffer[1 << 16];
    ucs_rcache_region_t *region;
    if (ucs_rcache_get(cache, buffer, sizeof buffer, PROT_READ, NULL, &region) != UCS_OK)
        exit(1);
    ucs_rcache_region_put(cache, region);
}
#else
#include <dlfcn.h>
#include <mpi.h>

/* As a transport makes it. Few installations have the header. */
static void open_cache(void)
{
    static struct {
        const char *name;
        void *data;
        size_t size_of_entry;
        void *pin, *unpin;
    } resources = {"bench", NULL, 1024};
    MPI_Init(NULL, NULL);
    void *(*create)(const char *, void *, void *) =
        dlsym(RTLD_DEFAULT, "mca_rcache_base_module_create");
    if (!create || !create("grdma", NULL, &resources))
        exit(1);
}
#endif

static int cut_file;

static void map_and_unmap(void)
{
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static void cut(void)
{
    if (ftruncate(cut_file, 0) != 0)
        exit(1);
}

/* The fastest batch, which is the one that nothing else disturbed. */
static void print_time(void (*call)(void))
{
    double best = 1e18;
    for (int batch = 0; batch < BATCHES; batch++) {
        struct timespec from, to;
        clock_gettime(CLOCK_MONOTONIC, &from);
        for (int i = 0; i < CALLS; i++)
            call();
        clock_gettime(CLOCK_MONOTONIC, &to);
        double taken =
            (double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec);
        best = taken < best ? taken : best;
    }
    printf("%f\n", best / CALLS);
}

static void map_files(int count)
{
    int file = memfd_create("mapped", 0);
    for (int i = 0; i < count; i++)
        if (mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0) == MAP_FAILED)
            exit(1);
}

int main(void)
{
    open_cache();
    cut_file = memfd_create("cut", 0);
    print_time(map_and_unmap);
    map_files(1000);
    print_time(cut);
    map_files(29000);
    print_time(cut);
#ifdef HAVE_UCX
    print_time(hit);
#else
    MPI_Finalize();
#endif
    return 0;
}

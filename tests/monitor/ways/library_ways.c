/* Releases that other code makes: libraries, the allocator, threads and the loader. */
#include "ways.h"

#include <malloc.h>
#include <signal.h>

#define RELEASER FIXTURE("releaser")

static void unmap_in(void *object)
{
    NEED(((int (*)(void *, size_t))find(object, "unmap"))(watch_fresh(), SPAN) == 0);
}

static void *load_apart(void)
{
    void *object = dlmopen(LM_ID_NEWLM, RELEASER, RTLD_LAZY);
    NEED(object);
    return object;
}

static void unmap_in_a_later_library(void)
{
    unmap_in(load(RELEASER, RTLD_LAZY));
}

static void unmap_in_a_deep_bound_library(void)
{
    unmap_in(load(RELEASER, RTLD_LAZY | RTLD_DEEPBIND));
}

static void unmap_in_another_namespace(void)
{
    unmap_in(load_apart());
}

static void unmap_in_a_constructor(void)
{
    load_and_unmap(watch_fresh(), SPAN);
}

static void call_own(const char *name)
{
    int (*release)(void *, size_t) = find(load(FIXTURE("own_calls"), RTLD_NOW), name);
    NEED(release(watch_fresh(), SPAN) == 0);
}

static void unmap_by_a_librarys_own_instruction(void)
{
    call_own("unmap");
}

static void advise_by_a_librarys_own_instruction(void)
{
    call_own("discard");
}

static void unmap_by_a_librarys_own_wrapper(void)
{
    call_own("unmap_by_wrapper");
}

static void unmap_as_generated_code_does(void)
{
    NEED(inline_syscall(SYS_munmap, (long)watch_fresh(), SPAN, 0, 0, 0, 0) == 0);
}

static void advise_as_generated_code_does(void)
{
    NEED(inline_syscall(SYS_madvise, (long)watch_fresh(), SPAN, MADV_DONTNEED, 0, 0, 0) == 0);
}

static void remap_as_generated_code_does(void)
{
    long to = (long)map_bytes(SPAN);
    NEED(inline_syscall(SYS_mremap, (long)watch_fresh(), SPAN, SPAN, MREMAP_MAYMOVE | MREMAP_FIXED,
                        to, 0) == to);
}

/* Has whichever allocator is in use give back what it holds free. */
static void purge(void)
{
    int (*mallctl)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    void (*tcmalloc_release)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    void (*mimalloc_collect)(bool) = dlsym(RTLD_DEFAULT, "mi_collect");
    if (mallctl) {
        mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
        mallctl("arena.4096.purge", NULL, NULL, NULL, 0); /* MALLCTL_ARENAS_ALL */
    }
    if (tcmalloc_release)
        tcmalloc_release();
    if (mimalloc_collect)
        mimalloc_collect(true);
}

static char *watch_inside(char *block)
{
    NEED(block);
    watch(block + LARGE_BLOCK / 2);
    return block;
}

static void free_a_large_block(void)
{
    free(watch_inside(malloc(LARGE_BLOCK)));
    purge();
}

static void free_an_aligned_block(void)
{
    free(watch_inside(memalign(MIB, LARGE_BLOCK))); /* some jemallocs lack aligned_alloc */
    purge();
}

static void free_in_another_namespace(void)
{
    void *object = load_apart();
    char *(*allocate)(size_t) = find(object, "allocate");
    ((void (*)(void *))find(object, "deallocate"))(watch_inside(allocate(LARGE_BLOCK)));
}

static void delete_an_array(void)
{
    void *object = load_cxx();
    char *(*new_array)(size_t) = find(object, "new_array");
    ((void (*)(void *))find(object, "delete_array"))(watch_inside(new_array(LARGE_BLOCK)));
    purge();
}

static void *volatile kept;

static void reallocate_elsewhere(void)
{
    char *block = watch_inside(malloc(LARGE_BLOCK));
    char *obstacle = page_above(block + malloc_usable_size(block));
    inline_syscall(SYS_mmap, (long)obstacle, (long)page, PROT_NONE, ANONYMOUS | MAP_FIXED_NOREPLACE,
                   -1, 0);
    kept = realloc(block, 2 * LARGE_BLOCK);
    purge();
}

static void reallocate_smaller(void)
{
    kept = realloc(watch_inside(malloc(LARGE_BLOCK)), MIB);
    purge();
}

/* Blocks that are small enough to come from a heap, and large enough to hold a span. */
enum { HEAP_BLOCKS = 160, HEAP_BLOCK = 120 * KIB };
static char *blocks[HEAP_BLOCKS];

static size_t fill_the_heap(void)
{
    for (size_t i = 0; i < HEAP_BLOCKS; i++)
        blocks[i] = malloc(HEAP_BLOCK);
    size_t chosen = HEAP_BLOCKS / 2;
    while (page_above(blocks[chosen] + KIB) + SPAN > blocks[chosen] + HEAP_BLOCK)
        NEED(++chosen < HEAP_BLOCKS - 1);
    watch(blocks[chosen] + KIB);
    return chosen;
}

static void free_all_but(size_t spared)
{
    for (size_t i = 0; i < HEAP_BLOCKS; i++)
        if (i != spared)
            free(blocks[i]);
    purge();
}

static void free_the_top_of_the_heap(void)
{
    fill_the_heap();
    free_all_but(HEAP_BLOCKS);
}

static void trim_the_middle_of_the_heap(void)
{
    fill_the_heap();
    free_all_but(HEAP_BLOCKS - 1);
    malloc_trim(0);
}

static void free_around_a_block(void)
{
    free_all_but(fill_the_heap());
    free(malloc(LARGE_BLOCK));
    malloc_trim(0);
}

static void *call(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

static pthread_t spawn_with_stack(void (*function)(void), size_t stack)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    NEED(pthread_create(&thread, &attributes, call, function) == 0);
    return thread;
}

static void free_the_top_of_a_threads_heap(void)
{
    join(spawn_with_stack(free_the_top_of_the_heap, MIB));
}

static void watch_deep_in_the_stack(void)
{
    watch((char *)__builtin_frame_address(0) - MIB);
}

/* glibc keeps the stack for another thread, but discards its contents. */
static void exit_a_thread(void)
{
    join(spawn_with_stack(watch_deep_in_the_stack, 4 * MIB));
}

static atomic_int thread_id;
static char *thread_frame;

static void announce_thread(void)
{
    thread_frame = __builtin_frame_address(0);
    thread_id = (pid_t)syscall(SYS_gettid);
}

/* This stack is too large to be kept. */
static void join_a_thread(void)
{
    pthread_t thread = spawn_with_stack(announce_thread, LARGE_BLOCK);
    await(&thread_id, 1);
    while (tgkill(getpid(), thread_id, 0) == 0)
        usleep(100);
    watch(thread_frame - MIB);
    join(thread);
}

static void run_other_threads(void)
{
    watch_fresh();
    join(spawn_with_stack(announce_thread, MIB));
    join(spawn_with_stack(announce_thread, LARGE_BLOCK));
}

static void unload_a_library(void)
{
    void *object = load(RELEASER, RTLD_LAZY);
    watch((char *)find(object, "zeroed") + page);
    unload(object);
}

static void close_one_of_two_handles(void)
{
    watch((char *)find(load(RELEASER, RTLD_LAZY), "zeroed") + page);
    unload(load(RELEASER, RTLD_LAZY));
}

static void unload_another_library(void)
{
    watch_fresh();
    unload(load(RELEASER, RTLD_LAZY));
}

/* glibc does nothing for it, since POSIX wants the contents kept. */
static void advise_dontneed_as_posix_means_it(void)
{
    NEED(posix_madvise(watch_fresh(), SPAN, POSIX_MADV_DONTNEED) == 0);
}

const struct way library_ways[] = {
    WAY(unmap_in_a_later_library, RELTAP_WAY_IMPORTED),
    WAY(unmap_in_a_deep_bound_library, RELTAP_WAY_IMPORTED),
    WAY(unmap_in_another_namespace, RELTAP_WAY_LIBC),
    WAY(unmap_in_a_constructor, RELTAP_WAY_IMPORTED),
    WAY(unmap_by_a_librarys_own_instruction, RELTAP_WAY_LIBC),
    WAY(advise_by_a_librarys_own_instruction, RELTAP_WAY_LIBC),
    WAY(unmap_by_a_librarys_own_wrapper, RELTAP_WAY_LIBC),
    WAY(unmap_as_generated_code_does, RELTAP_WAY_INLINE),
    WAY(advise_as_generated_code_does, RELTAP_WAY_INLINE),
    WAY(remap_as_generated_code_does, RELTAP_WAY_INLINE),
    WAY(free_a_large_block, RELTAP_WAY_ALLOCATOR),
    WAY(free_an_aligned_block, RELTAP_WAY_ALLOCATOR),
    WAY(free_in_another_namespace, RELTAP_WAY_LIBC),
    WAY(delete_an_array, RELTAP_WAY_ALLOCATOR),
    WAY(reallocate_elsewhere, RELTAP_WAY_ALLOCATOR),
    WAY(reallocate_smaller, RELTAP_WAY_ALLOCATOR),
    WAY(free_the_top_of_the_heap, RELTAP_WAY_ALLOCATOR),
    WAY(trim_the_middle_of_the_heap, RELTAP_WAY_ALLOCATOR),
    WAY(free_the_top_of_a_threads_heap, RELTAP_WAY_ALLOCATOR),
    WAY(exit_a_thread, RELTAP_WAY_LIBC),
    WAY(join_a_thread, RELTAP_WAY_LIBC),
    WAY(unload_a_library, RELTAP_WAY_LIBC),
    WAY(free_around_a_block, QUIET),
    WAY(run_other_threads, QUIET),
    WAY(close_one_of_two_handles, QUIET),
    WAY(unload_another_library, QUIET),
    WAY(advise_dontneed_as_posix_means_it, QUIET),
    {0},
};

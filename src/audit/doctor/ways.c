#include "audit/doctor/ways.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <malloc.h>
#include <pthread.h>
#include <reltap/coverage.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/output/memory.h"

#include "base/sys.h"

/* glibc maps a HUGE block by itself whatever its threshold has become, and never a MODEST one. */
enum { SIZE = VICTIM_BYTES, MIB = 1 << 20, HUGE_BLOCK = 48 * MIB, MODEST_BLOCK = 120 * 1024 };

static char *map_anonymous(void *at, size_t size, int flags)
{
    return mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static char *victim(const struct way_tools *tools)
{
    return tools->mark(map_anonymous(NULL, SIZE, 0));
}

static bool by_munmap(const struct way_tools *tools)
{
    return munmap(victim(tools), SIZE) == 0;
}

static bool by_syscall(const struct way_tools *tools)
{
    return syscall(SYS_munmap, victim(tools), (size_t)SIZE) == 0;
}

static bool by_mapping_over(const struct way_tools *tools)
{
    return map_anonymous(victim(tools), SIZE, MAP_FIXED) != MAP_FAILED;
}

static bool by_remapping_over(const struct way_tools *tools)
{
    char *other = map_anonymous(NULL, SIZE, 0);
    return mremap(other, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, victim(tools)) != MAP_FAILED;
}

static bool by_dontneed(const struct way_tools *tools)
{
    return madvise(victim(tools), SIZE, MADV_DONTNEED) == 0;
}

static bool by_lazy_free(const struct way_tools *tools)
{
    return madvise(victim(tools), SIZE, MADV_FREE) == 0;
}

static bool by_shmdt(const struct way_tools *tools)
{
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    char *attached = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    return attached != MAP_FAILED && shmdt(tools->mark(attached)) == 0;
}

static bool by_sbrk(const struct way_tools *tools)
{
    char *old_end = sbrk(2L * SIZE);
    return old_end != MAP_FAILED && tools->mark(old_end) && sbrk(-2L * SIZE) != MAP_FAILED;
}

static bool by_saved_pointer(const struct way_tools *tools)
{
    return tools->saved_munmap(victim(tools), SIZE) == 0;
}

static bool by_second_libc(const struct way_tools *tools)
{
    void *libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);
    int (*unmap)(void *, size_t) = libc ? (int (*)(void *, size_t))dlsym(libc, "munmap") : NULL;
    return unmap && unmap(victim(tools), SIZE) == 0;
}

static void *mark_deep_in_stack(void *tools)
{
    char frame[MIB / 2];
    ((const struct way_tools *)tools)->mark(frame);
    __asm__ volatile("" : : "r"(frame) : "memory");
    return NULL;
}

static bool by_thread_exit(const struct way_tools *tools)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4UL * MIB);
    return pthread_create(&thread, &attributes, mark_deep_in_stack, (void *)tools) == 0 &&
           pthread_join(thread, NULL) == 0;
}

/* Other allocators give pages back later, or when asked like this. */
static bool drain_allocator(void)
{
    int (*jemalloc)(const char *, void *, size_t *, void *, size_t) =
        (__typeof__(jemalloc))dlsym(RTLD_DEFAULT, "mallctl");
    void (*tcmalloc)(void) =
        (void (*)(void))dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    void (*mimalloc)(bool) = (void (*)(bool))dlsym(RTLD_DEFAULT, "mi_collect");
    if (jemalloc)
        jemalloc("arena.4096.purge", NULL, NULL, NULL, 0); /* 4096 stands for all arenas */
    if (tcmalloc)
        tcmalloc();
    if (mimalloc)
        mimalloc(true);
    return true;
}

static bool by_free(const struct way_tools *tools)
{
    char *block = allocate(HUGE_BLOCK, 1);
    tools->mark(block + MIB);
    free(block);
    return drain_allocator();
}

/* Frees a row of blocks, one of them marked, but for the last `kept`. */
static void free_row(const struct way_tools *tools, size_t kept)
{
    static char *row[64];
    for (size_t i = 0; i < COUNT(row); i++)
        row[i] = allocate(MODEST_BLOCK, 1);
    /* With 64 KiB pages, not every block holds a whole one. */
    size_t chosen = COUNT(row) / 2, page = (size_t)sysconf(_SC_PAGESIZE);
    while (chosen < COUNT(row) - 2 && -(uintptr_t)row[chosen] % page + SIZE > MODEST_BLOCK)
        chosen++;
    tools->mark(row[chosen]);
    for (size_t i = 0; i < COUNT(row) - kept; i++)
        free(row[i]);
}

static bool by_heap_shrinking(const struct way_tools *tools)
{
    free_row(tools, 0);
    return drain_allocator();
}

static bool by_malloc_trim(const struct way_tools *tools)
{
    free_row(tools, 1);
    malloc_trim(0);
    return drain_allocator();
}

static bool by_instruction(const struct way_tools *tools)
{
    char *pages = victim(tools);
#if defined(__x86_64__)
    long result = SYS_munmap;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(pages), "S"((long)SIZE)
                     : "rcx", "r11", "memory");
#else
    register long result __asm__("x0") = (long)pages, size __asm__("x1") = SIZE;
    register long number __asm__("x8") = SYS_munmap;
    __asm__ volatile("svc #0" : "+r"(result) : "r"(size), "r"(number) : "memory");
#endif
    return result == 0;
}

/* reltap's own instruction is never redirected either, and needs no right to generate code. */
static bool as_generated_code_does(const struct way_tools *tools)
{
    return sys2(SYS_munmap, (long)victim(tools), SIZE) == 0;
}

static int mapped_file(const struct way_tools *tools)
{
    int fd = memfd_create("patch-audit", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, SIZE) != 0)
        return -1;
    tools->mark(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    return fd;
}

static bool by_truncating(const struct way_tools *tools)
{
    return ftruncate(mapped_file(tools), 0) == 0;
}

static bool by_punching(const struct way_tools *tools)
{
    return fallocate(mapped_file(tools), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE) == 0;
}

const struct way release_ways[] = {
    {"munmap", RELTAP_WAY_IMPORTED, by_munmap, false},
    {"syscall(SYS_munmap)", RELTAP_WAY_IMPORTED, by_syscall, false},
    {"mmap over it", RELTAP_WAY_IMPORTED, by_mapping_over, false},
    {"mremap over it", RELTAP_WAY_IMPORTED, by_remapping_over, false},
    {"MADV_DONTNEED", RELTAP_WAY_IMPORTED, by_dontneed, false},
    {"MADV_FREE", RELTAP_WAY_IMPORTED, by_lazy_free, true},
    {"shmdt", RELTAP_WAY_IMPORTED, by_shmdt, false},
    {"sbrk", RELTAP_WAY_IMPORTED, by_sbrk, false},
    {"saved pointer to munmap", RELTAP_WAY_LIBC, by_saved_pointer, false},
    {"dlsym in a second libc", RELTAP_WAY_LIBC, by_second_libc, false},
    {"stack of an exiting thread", RELTAP_WAY_LIBC, by_thread_exit, false},
    {"free of a large block", RELTAP_WAY_ALLOCATOR, by_free, false},
    {"shrinking heap", RELTAP_WAY_ALLOCATOR, by_heap_shrinking, false},
    {"malloc_trim", RELTAP_WAY_ALLOCATOR, by_malloc_trim, false},
    {"inline system call", RELTAP_WAY_INLINE, by_instruction, false},
    {"call from generated code", RELTAP_WAY_INLINE, as_generated_code_does, false},
    {"ftruncate", RELTAP_WAY_FILE, by_truncating, false},
    {"punched hole", RELTAP_WAY_FILE, by_punching, false},
    {0},
};

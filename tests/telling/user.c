/* A program that knows nothing of reltap, linked with one cache or another. It prints how many
 * reads through the cache were stale, and how many hit. Its arguments are things to do, in order:
 *
 *   WAY        reads a buffer twice, releases it in that way, and reads it again.
 *   stress     has threads do that in every way that libc has no part in, and by munmap and free.
 *   turns      has those threads use the cache only while no other uses it or releases.
 *   locked     releases by syscall(), many times, while the cache is in the middle of pinning.
 *   forks      forks children that call munmap, while a thread releases by syscall().
 *   sbrk       raises the break and lowers it again.
 *   child      goes on in a forked child, which opens the cache. It must be the first.
 *   a path     loads that library.
 *
 * While the cache opens, a thread loads and unloads any library that LOAD_MEANWHILE names. */
#include "importing/discard.h"
#include "importing/rcache.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

__attribute__((weak)) void ucm_vm_munmap(void *address, size_t length);

static atomic_int stale, reads;
static void (*release_free_memory)(void); /* tcmalloc's */

static bool by_turns;
static pthread_rwlock_t turn = PTHREAD_RWLOCK_INITIALIZER;

static void if_by_turns(int (*act)(pthread_rwlock_t *))
{
    if (by_turns)
        act(&turn);
}

static void read_back(char *buffer, char byte)
{
    buffer[0] = byte;
    if_by_turns(pthread_rwlock_wrlock);
    stale += read_through_rcache(buffer) != byte;
    if_by_turns(pthread_rwlock_unlock);
    reads++;
}

/* Another thread may take the addresses first. */
static char *map_again(char *buffer)
{
    return mmap(buffer, BUFFER_SIZE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
}

static char *by_munmap(char *buffer)
{
    munmap(buffer, BUFFER_SIZE);
    return map_again(buffer);
}

static char *by_syscall(char *buffer)
{
    syscall(SYS_munmap, buffer, BUFFER_SIZE);
    return map_again(buffer);
}

static char *by_instruction(char *buffer)
{
    discard_by_instruction(buffer, BUFFER_SIZE);
    return buffer;
}

/* UCX 1.13's own mremap loses the last argument. */
static char *by_moving_onto(char *buffer)
{
    enum { ONTO = MREMAP_MAYMOVE | MREMAP_FIXED };
    if (ucm_vm_munmap)
        return (char *)syscall(SYS_mremap, map_again(NULL), BUFFER_SIZE, BUFFER_SIZE, ONTO, buffer);
    return mremap(map_again(NULL), BUFFER_SIZE, BUFFER_SIZE, ONTO, buffer);
}

static char *by_generated_code(char *buffer)
{
    discard_from_generated_code(buffer, BUFFER_SIZE);
    return buffer;
}

static const struct way {
    const char *name;
    char *(*release)(char *buffer);
} WAYS[] = {
    {"munmap", by_munmap},    {"syscall", by_syscall},          {"instruction", by_instruction},
    {"move", by_moving_onto}, {"generated", by_generated_code},
};
enum { HEARD_WAYS = 4 };

static char *try_way(const struct way *way, char *buffer)
{
    read_back(buffer, 'a');
    read_back(buffer, 'b');
    if_by_turns(pthread_rwlock_rdlock);
    buffer = way->release(buffer);
    if_by_turns(pthread_rwlock_unlock);
    read_back(buffer, 'c');
    return buffer;
}

/* glibc unmaps such a block as it is freed, and tcmalloc discards it when asked. */
static void try_free(char byte)
{
    char *block = memalign((size_t)getpagesize(), 4 * (size_t)BUFFER_SIZE);
    read_back(block, byte);
    if_by_turns(pthread_rwlock_rdlock);
    free(block);
    if (release_free_memory)
        release_free_memory();
    if_by_turns(pthread_rwlock_unlock);
}

/* A thread's first malloc unmaps, so under a cache's lock it would deadlock without reltap too. */
static void *stress(void *unused)
{
    char *buffer = map_again(NULL);
    for (int round = 0; round < 600; round++) {
        try_free((char)round);
        buffer = try_way(&WAYS[round % HEARD_WAYS], buffer);
    }
    return NULL;
}

static void stress_in_threads(void)
{
    pthread_t threads[4];
    mallopt(M_MMAP_THRESHOLD, BUFFER_SIZE);
    release_free_memory = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    for (size_t i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, stress, NULL);
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void release_many(char *unused)
{
    for (int i = 0; i < 200; i++)
        syscall(SYS_munmap, map_again(NULL), BUFFER_SIZE);
}

static void release_while_locked(void)
{
    after_pinning = release_many;
    read_back(map_again(NULL), 'a');
    after_pinning = NULL;
}

static atomic_bool finished;
static atomic_int rounds;

/* Returns once the thread is busy. */
static pthread_t start(void *(*repeat)(void *), void *argument)
{
    pthread_t thread;
    pthread_create(&thread, NULL, repeat, argument);
    while (!rounds)
        sched_yield();
    return thread;
}

static void finish(pthread_t thread)
{
    finished = true;
    pthread_join(thread, NULL);
}

static void *keep_releasing(void *unused)
{
    for (; !finished; rounds++)
        syscall(SYS_munmap, map_again(NULL), BUFFER_SIZE);
    return NULL;
}

static void fork_beside_releases(void)
{
    char *buffer = map_again(NULL);
    pthread_t thread = start(keep_releasing, NULL);
    for (int i = 0, status; i < 50; i++) {
        if (fork() == 0) {
            alarm(20);
            _exit(munmap(buffer, BUFFER_SIZE));
        }
        if (wait(&status) < 0 || status != 0)
            exit(2);
    }
    finish(thread);
}

static void *keep_loading(void *path)
{
    for (; !finished; rounds++)
        dlclose(dlopen(path, RTLD_NOW));
    return NULL;
}

static bool open_beside_loads(char *path)
{
    if (!path)
        return open_rcache();
    pthread_t thread = start(keep_loading, path);
    bool opened = open_rcache();
    finish(thread);
    return opened;
}

int main(int argc, char **argv)
{
    int status = 0;
    if (argc > 1 && !strcmp(argv[1], "child") && fork() != 0)
        return wait(&status) < 0 || status != 0;
    if (!open_beside_loads(getenv("LOAD_MEANWHILE")))
        return 1;
    for (char **word = argv + 1; *word; word++) {
        for (size_t i = 0; i < sizeof WAYS / sizeof *WAYS; i++)
            if (!strcmp(*word, WAYS[i].name))
                try_way(&WAYS[i], map_again(NULL));
        by_turns |= !strcmp(*word, "turns");
        if (!strcmp(*word, "stress"))
            stress_in_threads();
        if (!strcmp(*word, "locked"))
            release_while_locked();
        if (!strcmp(*word, "forks"))
            fork_beside_releases();
        if (!strcmp(*word, "sbrk") && sbrk(BUFFER_SIZE) != MAP_FAILED)
            sbrk(-BUFFER_SIZE);
        if (strchr(*word, '/') && !dlopen(*word, RTLD_NOW))
            return 1;
    }
    printf("%d stale, %d hits\n", stale, reads - registrations);
    close_rcache();
    return 0;
}

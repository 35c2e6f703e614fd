/* A rank of an MPI job that knows nothing of reltap. Its arguments are things to do, in order:
 *
 *   send       rank 0 sends to rank 1, both release their buffers, and it sends again, between the
 *              memory that has taken their places. Rank 1 says, for each way of releasing, whether
 *              those bytes were right or stale.
 *   sessions   opens and closes an MPI session three times. It comes alone, with no MPI_Init.
 *   spawn      starts one more rank, which does nothing.
 *   other      rank 1 runs it as a shell command, with its own pid in $RANK_PID. */
#include "../importing/discard.h"

#include <malloc.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 128 * 1024 };

/* malloc maps a block of this size by itself. The hole that it leaves is too small for a thread's
 * stack or arena to take. */
enum { BLOCK_SIZE = 4 << 20 };

static int rank;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        _exit(1);
    }
}

static char *map(char *address)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0);
    char *buffer = mmap(address, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    require(buffer != MAP_FAILED, "mmap");
    return buffer;
}

static char *by_free(char *buffer)
{
    uintptr_t address = (uintptr_t)buffer;
    free(buffer);
    buffer = malloc(BLOCK_SIZE);
    require((uintptr_t)buffer == address, "malloc gives the same address again");
    return buffer;
}

static char *by_munmap(char *buffer)
{
    munmap(buffer, SIZE);
    return map(buffer);
}

static char *by_madvise(char *buffer)
{
    madvise(buffer, SIZE, MADV_DONTNEED);
    return buffer;
}

static char *by_syscall(char *buffer)
{
    syscall(SYS_munmap, buffer, SIZE);
    return map(buffer);
}

static char *by_inline(char *buffer)
{
    require(discard_by_instruction(buffer, SIZE) == 0, "madvise");
    return buffer;
}

/* Nothing hears this, so the next send is stale exactly if it hits in a cache. The first page is
 * spared, for malloc's header. */
static char *unheard(char *buffer)
{
    char *page = (char *)(((uintptr_t)buffer | (getpagesize() - 1)) + 1);
    require(discard_from_generated_code(page, SIZE / 2) == 0, "madvise");
    return buffer;
}

/* Sleeping, since the ranks may share one CPU, and MPICH would spin for a whole time slice. */
static void finish(MPI_Request *request)
{
    for (int done; MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;)
        usleep(1000);
}

static void meet(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    finish(&request);
}

/* Rank 1 returns whether every byte was right. */
static bool transfer(char *buffer, char byte)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Isend(memset(buffer, byte, SIZE), SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(memset(buffer, 0, SIZE), SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    finish(&request);
    meet();
    return rank == 0 || (buffer[0] == byte && !memcmp(buffer, buffer + 1, SIZE - 1));
}

/* The control comes last, on the same buffer, since it leaves the cache stale. */
static void try_way(const char *name, char *(*release)(char *))
{
    char *buffer = release == by_free ? malloc(BLOCK_SIZE) : map(NULL);
    require(transfer(buffer, 'a') && transfer(buffer, 'b'), "a plain transfer");
    buffer = release(buffer);
    bool right = transfer(buffer, 'c');
    right &= transfer(buffer, 'd');
    right &= transfer(buffer, 'e');
    bool control = transfer(unheard(buffer), 'f');
    if (rank == 1)
        printf("%s: %s, unheard: %s\n", name, right ? "right" : "stale",
               control ? "right" : "stale");
    if (release == by_free)
        free(buffer);
    else
        munmap(buffer, SIZE);
}

static void run_command(const char *command)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    setenv("RANK_PID", pid, 1);
    unsetenv("LD_PRELOAD");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    fflush(stdout);
    require(rank != 1 || system(command) == 0, command);
    meet();
}

/* Open MPI cannot make a communicator from a session over UCX, so none is made. */
static int repeat_sessions(void)
{
#if !defined(WITHOUT_SESSIONS) && \
    (MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5))
    for (int round = 0; round < 3; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Group_rank(group, &rank);
        if (rank == 0)
            printf("%d\n", round);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
#endif
    return 0;
}

static void meet_spawned(const char *program)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (program)
        MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    if (other != MPI_COMM_NULL)
        MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "sessions"))
        return repeat_sessions();
    mallopt(M_MMAP_THRESHOLD, BLOCK_SIZE / 4);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool spawns = argc > 1 && !strcmp(argv[1], "spawn");
    meet_spawned(spawns ? argv[0] : NULL);
    for (int i = 1 + spawns; i < argc; i++) {
        if (strcmp(argv[i], "send") != 0) {
            run_command(argv[i]);
            continue;
        }
        try_way("free", by_free);
        try_way("munmap", by_munmap);
        try_way("madvise", by_madvise);
        try_way("syscall", by_syscall);
        try_way("inline", by_inline);
    }
    return MPI_Finalize();
}

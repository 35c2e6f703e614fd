#include "subject.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { LARGE = 4 << 20, UNUSUAL_ERRNO = EL2HLT };

volatile int finished;
static const char *library;

void say_ready(void)
{
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
}

void check(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "subject: not so: %s (errno %d)\n", what, errno);
    _exit(1);
}

static void finish(int signal)
{
    __atomic_store_n(&finished, 1, __ATOMIC_RELAXED);
}

static bool goes_on(void)
{
    return !__atomic_load_n(&finished, __ATOMIC_RELAXED);
}

static void idle(void)
{
    while (goes_on())
        usleep(10000);
}

static void allocate(void)
{
    enum { BLOCKS = 64 };
    struct {
        size_t *words, count;
    } blocks[BLOCKS] = {0};
    unsigned seed = 1;
    for (size_t round = 0; goes_on(); round++) {
        size_t i = round % BLOCKS, count = blocks[i].count;
        CHECK(!count || (blocks[i].words[0] == count && blocks[i].words[count - 1] == count));
        free(blocks[i].words);
        count = blocks[i].count = round % 4999 ? 1 + (size_t)rand_r(&seed) % 500 : LARGE;
        CHECK((blocks[i].words = malloc(count * sizeof(size_t))));
        blocks[i].words[0] = blocks[i].words[count - 1] = count;
    }
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i].words);
}

static void *load(void *unused)
{
    for (long round = 0; goes_on(); round++) {
        void *handle = dlopen(library, RTLD_NOW);
        CHECK(handle);
        long (*triple)(long) = (long (*)(long))dlsym(handle, "triple");
        CHECK(triple && triple(round) == 3 * round);
        CHECK(dlclose(handle) == 0);
    }
    return NULL;
}

/* Neither thread ever sleeps, so the first must be caught between two calls. */
static void churn(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, load, NULL) == 0);
    say_ready();
    allocate();
    pthread_join(thread, NULL);
}

static void allocate_alone(void)
{
    say_ready();
    allocate();
}

static void unmap(void)
{
    say_ready();
    for (; goes_on(); usleep(1000))
        munmap(mmap(NULL, LARGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), LARGE);
}

static void copy(void)
{
    static char buffers[2][LARGE];
    void *(*volatile unoptimised)(void *, const void *, size_t) = memcpy;
    memset(buffers[0], 'x', LARGE);
    say_ready();
    while (goes_on())
        unoptimised(buffers[1], buffers[0], LARGE);
    CHECK(!memcmp(buffers[0], buffers[1], LARGE));
}

static int has_wide_vectors(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2");
#elif defined(__aarch64__)
    return (getauxval(AT_HWCAP) & HWCAP_SVE) != 0;
#endif
}

/* Besides the registers: errno, the loader's last message, the signal mask and the signal stack. */
static void keep_state(void)
{
    static char memory[1 << 16];
    stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    CHECK(sigaltstack(&stack, NULL) == 0 && sigprocmask(SIG_SETMASK, &mask, NULL) == 0);
    CHECK(!dlopen("/no/such/library", RTLD_NOW));
    say_ready();
    errno = UNUSUAL_ERRNO;
    CHECK(hold_registers(&finished, has_wide_vectors()) == 0);
    if (!getenv("SUBJECT_FORGIVES")) {
        CHECK(errno == UNUSUAL_ERRNO);
        const char *message = dlerror();
        CHECK(message && strstr(message, "/no/such/library"));
    }
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == memory);
    CHECK(sigprocmask(SIG_SETMASK, NULL, &mask) == 0);
    CHECK(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGTERM));
}

/* The library's constructor calls this, and so keeps the loader's lock. */
__attribute__((visibility("default"))) void subject_stall(void);
void subject_stall(void)
{
    say_ready();
    idle();
}

static void stall_in_loader(void)
{
    setenv("SUBJECT_STALLS", "1", 1);
    load(NULL);
}

static void *stall(void *unused)
{
    stall_in_loader();
    return NULL;
}

static void stall_another_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, stall, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(dlopen(library, RTLD_NOW) && !dlopen("/no/such/library", RTLD_NOW));
}

static void on_stalling_signal(int signal)
{
    subject_stall();
}

static void stall_in_handler(void)
{
    signal(SIGUSR2, on_stalling_signal);
    raise(SIGUSR2);
}

static void forbid_tracing(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
    subject_stall();
}

static void withdraw_permission(void)
{
    prctl(PR_SET_PTRACER, 0, 0, 0, 0);
    subject_stall();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"churn", churn},
                 {"allocate", allocate_alone},
                 {"unmap", unmap},
                 {"copy", copy},
                 {"state", keep_state},
                 {"in-loader", stall_in_loader},
                 {"beside-loader", stall_another_thread},
                 {"in-handler", stall_in_handler},
                 {"no-tracer", withdraw_permission},
                 {"undumpable", forbid_tracing}};
    CHECK(argc == 3);
    library = argv[2];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = finish}, NULL);
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (!strcmp(argv[1], modes[i].name)) {
            modes[i].run();
            return 0;
        }
    }
    CHECK(block_in(argv[1]));
    return 0;
}

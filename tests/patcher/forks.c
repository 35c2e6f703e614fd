/* A fork may come at any moment of another thread's work in the loader or in reltap. It never
 * waits for that thread, and the child can go on using reltap. */
#include "marking.h"

#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/auxv.h>
#include <ucontext.h>

static void *caller;
static struct listener *standing; /* NULL if the other thread is reltap's only user */
static atomic_int stopping, rounds;

static void ignore(const reltap_event *event, void *data)
{
}

static int pass_on(int x, const reltap_link *link)
{
    return ((int_fn)link->next)(x);
}

static void load_and_unload(void)
{
    void *object = load(ELF_FIXTURE("other_caller"), RTLD_LAZY);
    find(object, "answer");
    unload(object);
}

static void use_a_session(void)
{
    reltap_session *own;
    reltap_subscription *subscription;
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_RELEASE | RELTAP_EVENT_LOAD,
                                        .callback = ignore};
    reltap_hook_options hook = {
        .size = sizeof hook, .symbol = "answer", .function = (reltap_function)pass_on, .words = 1};
    assert_ok(reltap_open(NULL, &own));
    assert_ok(reltap_subscribe(own, &options, &subscription));
    assert_ok(reltap_add_hook(own, &hook, NULL));
    coverage_of(subscription);
    load_and_unload();
    assert_ok(reltap_close(own));
}

static void assert_release_is_heard(struct listener *listener)
{
    char *address = watched_pages(listener, 1);
    listener->count = 0;
    assert_int_equal(((int (*)(void *, size_t))find(caller, "unmap"))(address, page), 0);
    assert_true(releases_of(listener, address) > 0);
}

static void carry_on_in_the_child(void)
{
    assert_non_null(dlsym(RTLD_DEFAULT, "open"));
    if (standing)
        assert_release_is_heard(standing);
    else
        mark("answer");
    assert_int_equal(result_of(caller, "call"), PROVIDER + MARK);
    struct listener *listener = listen_to_watched();
    reltap_coverage coverage = coverage_of(listener->subscription);
    assert_true(coverage.ways & RELTAP_WAY_IMPORTED);
    if (strstr(getenv("RELTAP_SOURCES"), "site"))
        assert_true(coverage.cacheable && hears_large_free(listener));
    assert_release_is_heard(listener);
    close_session();
    assert_int_equal(result_of(caller, "call"), PROVIDER);
}

static void prepare(const char *sources, bool with_standing)
{
    setenv("RELTAP_SOURCES", sources, 0);
    caller = load(ELF_FIXTURE("caller"), RTLD_LAZY);
    use_a_session();
    if (with_standing) {
        standing = listen_to_watched();
        mark("answer");
    }
}

/* The other thread may pause for a fork in the code of reltap or of the loader. In libc's it may
 * hold the allocator's lock, which fork waits for. */
enum { CODE_BYTES = 1 << 20 };
static struct {
    uintptr_t start;
    size_t length;
    bool seen[CODE_BYTES];
} pausable[2];
static sem_t paused, resumed;

static size_t end_of_code(const Elf64_Ehdr *file)
{
    const Elf64_Phdr *header = (const Elf64_Phdr *)((const char *)file + file->e_phoff);
    while (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
        header++;
    assert_true(header->p_vaddr + header->p_memsz <= CODE_BYTES);
    return header->p_vaddr + header->p_memsz;
}

static void prepare_to_pause(void)
{
    Dl_info reltap;
    assert_true(dladdr(find(RTLD_DEFAULT, "reltap_open"), &reltap));
    pausable[0].start = (uintptr_t)reltap.dli_fbase;
    pausable[1].start = getauxval(AT_BASE);
    for (size_t i = 0; i < COUNT(pausable); i++)
        pausable[i].length = end_of_code((const Elf64_Ehdr *)pausable[i].start);
    sem_init(&paused, 0, 0);
    sem_init(&resumed, 0, 0);
}

/* Or it would reach reltap's code with its lock held. */
static void keep_allocator_from_kernel(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    void *volatile block = malloc(2 * MIB);
    free(block);
}

/* NULL if the thread may not pause there. */
static bool *mark_of(uintptr_t instruction)
{
    for (size_t i = 0; i < COUNT(pausable); i++)
        if (instruction - pausable[i].start < pausable[i].length)
            return &pausable[i].seen[instruction - pausable[i].start];
    return NULL;
}

static void pause_for_a_fork(void)
{
    sem_post(&paused);
    while (sem_wait(&resumed) != 0)
        ;
}

static atomic_bool pause_wanted;

static void pause_if_possible(int signal, siginfo_t *about, void *context)
{
#if defined(__x86_64__)
    uintptr_t instruction = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    uintptr_t instruction = ((ucontext_t *)context)->uc_mcontext.pc;
#endif
    if (mark_of(instruction) && atomic_exchange(&pause_wanted, false))
        pause_for_a_fork();
}

/* Under qemu-user a child hangs in `open` if another thread was in that call at the fork. */
static void fork_while_paused(pthread_t thread)
{
    for (pause_wanted = true; sem_trywait(&paused) != 0; usleep(1000))
        pthread_kill(thread, SIGUSR1);
    in_fork(carry_on_in_the_child);
    sem_post(&resumed);
    await_progress(&rounds, 1);
}

static void *repeat(void *work)
{
    if (EMULATED)
        keep_allocator_from_kernel();
    for (; !stopping; rounds++)
        ((void (*)(void))work)();
    return NULL;
}

static void fork_often_beside(void (*work)(void))
{
    prepare("reloc,site", true);
    prepare_to_pause();
    sigaction(
        SIGUSR1,
        &(struct sigaction){.sa_sigaction = pause_if_possible, .sa_flags = SA_SIGINFO | SA_RESTART},
        NULL);
    pthread_t thread = spawn(repeat, work);
    await(&rounds, 1);
    for (int i = 0; i < (EMULATED ? 10 : 100); i++) {
        if (EMULATED)
            fork_while_paused(thread);
        else
            in_fork(carry_on_in_the_child);
    }
    stopping = 1;
    join(thread);
}

static void children_survive_a_thread_that_loads_and_unloads(void)
{
    fork_often_beside(load_and_unload);
}

static void children_survive_a_thread_that_starts_and_stops(void)
{
    fork_often_beside(use_a_session);
}

static pthread_mutex_t program_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int in_callback, forking;

static void lock_program(void)
{
    pthread_mutex_lock(&program_lock);
    forking = 1;
}

static void unlock_program(void)
{
    pthread_mutex_unlock(&program_lock);
}

static void unlock_and_use_reltap(void)
{
    unlock_program();
    alarm(PATIENCE_SECONDS);
    assert_int_equal(result_of(caller, "answer"), PROVIDER + MARK);
}

static void want_program_lock(const reltap_event *event, void *data)
{
    if (event->flags & RELTAP_FLAG_REPLAYED || in_callback++)
        return;
    await(&forking, 1);
    lock_program();
    unlock_program();
}

static void *load_once(void *unused)
{
    return load(ELF_FIXTURE("other_caller"), RTLD_LAZY);
}

/* The other thread holds reltap's lock until the fork is over, so any wait would be for ever. */
static void fork_while_a_callback_wants_the_handlers_lock(bool handlers_first)
{
    if (handlers_first)
        pthread_atfork(lock_program, unlock_program, unlock_and_use_reltap);
    prepare("reloc,site", true);
    if (!handlers_first)
        pthread_atfork(lock_program, unlock_program, unlock_and_use_reltap);
    subscribe(RELTAP_EVENT_LOAD, 0, want_program_lock, NULL);
    pthread_t thread = spawn(load_once, NULL);
    await(&in_callback, 1);
    in_fork(carry_on_in_the_child);
    join(thread);
}

static void handlers_may_be_registered_before_ours(void)
{
    fork_while_a_callback_wants_the_handlers_lock(true);
}

static void handlers_may_be_registered_after_ours(void)
{
    fork_while_a_callback_wants_the_handlers_lock(false);
}

#if defined(__x86_64__)
/* The other thread runs under the trap flag, and pauses for a fork when it first reaches an
 * instruction of reltap or of the loader. FORK_EVERY=1 leaves none of them out. */
enum { TRAP_FLAG = 0x100, STEPPING_SECONDS = 600 };
static unsigned every, instructions;

static bool is_new_instruction(uintptr_t address)
{
    bool *seen = mark_of(address);
    return seen && !*seen && (*seen = true);
}

static void on_step(int signal, siginfo_t *about, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    if (stopping) {
        registers[REG_EFL] &= ~TRAP_FLAG;
    } else if (code[0] == 0x0f && code[1] == 0x05 && registers[REG_RAX] == SYS_rt_sigprocmask) {
        registers[REG_RAX] = 0; /* a trap that is blocked would kill */
        registers[REG_RIP] += 2;
        if (registers[REG_RDX])
            *(uint64_t *)registers[REG_RDX] = 0;
    } else if (is_new_instruction((uintptr_t)code) && ++instructions % every == 0) {
        pause_for_a_fork();
    }
}

static void start_stepping(int signal, siginfo_t *about, void *context)
{
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void *step_through(void *work)
{
    keep_allocator_from_kernel();
    raise(SIGUSR1);
    ((void (*)(void))work)();
    stopping = 1;
    sem_post(&paused);
    return NULL;
}

static void fork_at_each_instruction_of(void (*work)(void), unsigned usual)
{
    every = getenv("FORK_EVERY") ? (unsigned)strtoul(getenv("FORK_EVERY"), NULL, 10) : usual;
    prepare_to_pause();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = start_stepping, .sa_flags = SA_SIGINFO},
              NULL);
    pthread_t thread = spawn(step_through, work);
    for (; sem_wait(&paused) == 0 && !stopping; sem_post(&resumed))
        in_fork(carry_on_in_the_child);
    join(thread);
    assert_true(instructions > 1000);
}

static void step_through_loading(void *sources)
{
    prepare(sources, true);
    fork_at_each_instruction_of(load_and_unload, 32);
}

static void a_child_survives_each_instruction_of_a_load_and_an_unload(void **state)
{
    in_child(step_through_loading, (char[]){"reloc,site"}, STEPPING_SECONDS);
    in_child(step_through_loading, (char[]){"reloc"}, STEPPING_SECONDS);
}

/* Stepping through the search for sites takes long, so RELTAP_SOURCES has to ask for it. */
static void step_through_a_session(void *with_standing)
{
    prepare("reloc", *(bool *)with_standing);
    fork_at_each_instruction_of(use_a_session, 64);
}

static void a_child_survives_each_instruction_of_another_session(void **state)
{
    in_child(step_through_a_session, &(bool){true}, STEPPING_SECONDS);
}

static void a_child_survives_each_instruction_of_the_only_session(void **state)
{
    in_child(step_through_a_session, &(bool){false}, STEPPING_SECONDS);
}
#endif

int main(int count, char **arguments)
{
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        isolated(children_survive_a_thread_that_loads_and_unloads),
        isolated(children_survive_a_thread_that_starts_and_stops),
        isolated(handlers_may_be_registered_before_ours),
        isolated(handlers_may_be_registered_after_ours),
#if defined(__x86_64__)
        cmocka_unit_test(a_child_survives_each_instruction_of_a_load_and_an_unload),
        cmocka_unit_test(a_child_survives_each_instruction_of_another_session),
        cmocka_unit_test(a_child_survives_each_instruction_of_the_only_session),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

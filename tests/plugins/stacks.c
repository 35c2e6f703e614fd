/* The stacks service, against libgcc's unwinder. */
#include "lender.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unwind.h>

#define NOINLINE __attribute__((noinline))

enum { DEPTH = 64 };

struct stack {
    const void *frames[DEPTH];
    uint32_t count;
};

static const reltap_stacks_service *service;
static reltap_stacks *stacks;
static struct stack ours, theirs;

static void open_stacks(void)
{
    service = host->query(RELTAP_SERVICE_STACKS);
    if (service->open(host->session, &stacks) < 0)
        fail_msg("%s", reltap_error());
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *unused)
{
    if (theirs.count < DEPTH && _Unwind_GetIP(context))
        theirs.frames[theirs.count++] = (void *)_Unwind_GetIP(context);
    return _URC_NO_REASON;
}

NOINLINE static void *capture_both(unsigned long unused)
{
    theirs.count = 0;
    _Unwind_Backtrace(add_frame, NULL);
    ours.count = service->capture(stacks, NULL, ours.frames, DEPTH);
    return NULL;
}

/* The first frames are two places in capture_both. */
static void assert_stacks_agree(void)
{
    assert_true(theirs.count > 3);
    assert_int_equal(ours.count, theirs.count);
    assert_memory_equal(ours.frames + 1, theirs.frames + 1, (ours.count - 1) * sizeof(void *));
}

static const char *name_of(const char *frame)
{
    reltap_object object = {.size = sizeof object};
    assert_int_equal(reltap_find_object(frame, &object), 0);
    const char *name =
        service->function_name(stacks, object.path, (uintptr_t)frame - 1 - object.bias);
    return name ? name : "";
}

static int compare(const void *one, const void *other)
{
    return capture_both(0) != NULL;
}

NOINLINE static void in_a_large_frame(void)
{
    volatile char large[2 << 20];
    large[0] = large[1] = 0;
    qsort((char *)large, 2, 1, compare);
    large[0] = 1;
}

NOINLINE static void in_a_realigned_frame(size_t size)
{
    _Alignas(256) volatile char aligned[256];
    volatile char *variable = alloca(size);
    aligned[0] = variable[0] = 0;
    in_a_large_frame();
    aligned[0] += variable[0];
}

static void odd_frames_and_libc_are_walked_and_named(void **state)
{
    size_t descriptors = count_entries("/proc/self/fd");
    open_stacks();
    for (volatile size_t size = 100; size < 10000; size *= 8) {
        in_a_realigned_frame(size);
        assert_stacks_agree();
    }
    assert_contains(name_of(ours.frames[0]), "capture_both");
    assert_null(service->function_name(stacks, "/absent", 1));
    assert_null(service->function_name(stacks, SOURCE_DIR "/README.md", 1));
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static void on_signal(int signal)
{
    capture_both(0);
    ours.count += signal < 0;
}

static void a_signal_frame_is_crossed(void **state)
{
    static char other_stack[256 * 1024];
    stack_t before;
    open_stacks();
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, &before);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    sigaltstack(&before, NULL);
    assert_stacks_agree();
}

static void a_library_at_a_used_address_has_its_own_rules(void **state)
{
    static const char *const LIBRARIES[] = {FIXTURE("frame_narrow"), FIXTURE("frame_broad")};
    open_stacks();
    for (int i = 0; i < 4; i++) {
        void *library = dlopen(LIBRARIES[i % 2], RTLD_NOW);
        void *(*call)(void *(*)(unsigned long), unsigned long) = dlsym(library, "call_through");
        call(capture_both, 0);
        assert_stacks_agree();
        assert_contains(name_of(ours.frames[1]), i % 2 ? "broad" : "narrow");
        dlclose(library);
    }
}

static void on_release(const reltap_event *event, void *data)
{
    if (event->length == 3 << 16)
        ours.count = service->capture(stacks, event->caller, ours.frames, DEPTH);
}

NOINLINE static int release_pages(void)
{
    return munmap(mmap(NULL, 3 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 3 << 16) + 1;
}

static void an_events_stack_starts_at_its_caller(void **state)
{
    reltap_subscribe_options options = {
        .size = sizeof options, .events = RELTAP_EVENT_RELEASE, .callback = on_release};
    open_stacks();
    assert_int_equal(reltap_subscribe(session, &options, NULL), 0);
    assert_int_equal(release_pages(), 1);
    assert_true(ours.count > 2);
    assert_contains(name_of(ours.frames[0]), "release_pages");
    assert_contains(name_of(ours.frames[1]), "an_events_stack_starts_at_its_caller");
    assert_int_equal(service->capture(stacks, &ours, ours.frames, DEPTH), 1);
    assert_ptr_equal(ours.frames[0], &ours);
}

/* Calls its argument. One keeps a frame pointer, and the other puts its second argument there. */
#if defined(__x86_64__)
static const uint8_t WITH_POINTER[] = {0x55, 0x48, 0x89, 0xe5, 0x50, 0x50, 0xff, 0xd7, 0xc9, 0xc3};
static const uint8_t WITHOUT_POINTER[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
enum { SP = 7, FP = 6, RETURN = 16 };
#else
static const uint32_t WITH_POINTER[] = {0xa9bc7bfd, 0x910003fd, 0xd63f0000, 0xa8c47bfd, 0xd65f03c0};
static const uint32_t WITHOUT_POINTER[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd,
                                           0xd65f03c0};
enum { SP = 31, FP = 29, RETURN = 30 };
#endif

typedef void generated_fn(void *(*callee)(unsigned long), const void *frame_pointer);
void __register_frame(void *table);   // NOLINT(bugprone-reserved-identifier)
void __deregister_frame(void *table); // NOLINT(bugprone-reserved-identifier)

static generated_fn *generate(const void *code, size_t length)
{
    char *page = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, length);
    __builtin___clear_cache(page, page + length);
    assert_int_equal(mprotect(page, length, PROT_READ | PROT_EXEC), 0);
    return (generated_fn *)page;
}

NOINLINE static void *capture_ours(unsigned long unused)
{
    ours.count = service->capture(stacks, NULL, ours.frames, DEPTH);
    return NULL;
}

/* Whether the walk gets through generated code, and then agrees with libgcc's from outside it. */
NOINLINE static bool crosses(generated_fn *generated, const void *frame_pointer)
{
    capture_both(0);
    generated(capture_ours, frame_pointer);
    assert_in_range((uintptr_t)ours.frames[1] - (uintptr_t)generated, 1, 20);
    if (ours.count == 2)
        return false;
    assert_contains(name_of(ours.frames[2]), "crosses");
    assert_int_equal(ours.count, theirs.count + 1);
    assert_memory_equal(ours.frames + 3, theirs.frames + 2, (ours.count - 3) * sizeof(void *));
    return true;
}

static void generated_code_is_crossed_by_its_frame_pointer(void **state)
{
    open_stacks();
    assert_true(crosses(generate(WITH_POINTER, sizeof WITH_POINTER), NULL));
}

static void generated_code_is_crossed_while_its_table_is_registered(void **state)
{
    generated_fn *generated = generate(WITHOUT_POINTER, sizeof WITHOUT_POINTER);
    struct {
        uint32_t common_length, id;
        uint8_t common[16];
        uint32_t length, distance;
        uint64_t start, bytes, end;
    } table = {20,
               0,
               {1, 0, 1, 0x78, RETURN, 0x0c, SP, 16, 0x80 | RETURN, 1, 0x80 | FP, 2},
               20,
               28,
               (uintptr_t)generated,
               sizeof WITHOUT_POINTER};
    open_stacks();
    assert_false(crosses(generated, NULL));
    __register_frame(&table);
    assert_true(crosses(generated, NULL));
    __deregister_frame(&table);
    assert_false(crosses(generated, NULL));
}

static void a_register_that_is_no_frame_pointer_adds_no_frame(void **state)
{
    generated_fn *generated = generate(WITHOUT_POINTER, sizeof WITHOUT_POINTER);
    const void *record[] = {record, &ours, record + 4, &theirs, (void *)8, (void *)-8};
    open_stacks();
    for (size_t i = 0; i < 4096; i += 4)
        assert_false(crosses(generated, (char *)record + (i < 40 ? i : i << 12)));
}

static sigjmp_buf after_fault;

static void on_fault(int signal)
{
    capture_both(0);
    siglongjmp(after_fault, 1);
}

NOINLINE static int load(const volatile int *address)
{
    return *address + 1;
}

static void a_leaf_function_that_a_signal_interrupted_is_crossed(void **state)
{
    static int *volatile nowhere;
    struct sigaction before;
    open_stacks();
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, &before);
    if (!sigsetjmp(after_fault, 1))
        fail_msg("loaded %d", load(nowhere));
    sigaction(SIGSEGV, &before, NULL);
    assert_stacks_agree();
}

static atomic_bool finished;

/* Each handle has rules of its own to learn. */
static void *keep_learning(void *handles)
{
    const void *frames[DEPTH];
    for (reltap_stacks **handle = handles; *handle; handle++)
        service->capture(*handle, NULL, frames, DEPTH);
    finished = true;
    return NULL;
}

static void a_child_forked_while_rules_are_learned_can_walk(void **state)
{
    reltap_stacks *handles[41] = {0};
    pthread_t thread;
    open_stacks();
    for (int i = 0; i < 40; i++)
        assert_int_equal(service->open(host->session, &handles[i]), 0);
    pthread_create(&thread, NULL, keep_learning, handles);
    int status = 0;
    do {
        if (fork() == 0) {
            alarm(60);
            _exit(service->capture(stacks, NULL, ours.frames, DEPTH) < 3);
        }
        wait(&status);
    } while (!finished && !status);
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(odd_frames_and_libc_are_walked_and_named),
        TEST(a_signal_frame_is_crossed),
        TEST(a_library_at_a_used_address_has_its_own_rules),
        TEST(an_events_stack_starts_at_its_caller),
        TEST(generated_code_is_crossed_by_its_frame_pointer),
        TEST(generated_code_is_crossed_while_its_table_is_registered),
        TEST(a_register_that_is_no_frame_pointer_adds_no_frame),
        TEST(a_leaf_function_that_a_signal_interrupted_is_crossed),
        TEST(a_child_forked_while_rules_are_learned_can_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

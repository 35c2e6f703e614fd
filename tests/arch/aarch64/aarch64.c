/* What is peculiar to aarch64: the registers that `svc` keeps, and BTI, really enforced. */
#include "harness/listener.h"

#include <execinfo.h>
#include <link.h>
#include <reltap/debug.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct registers {
    uint64_t general[32]; /* with nzcv and fpsr for the first two */
    uint64_t vector[64];
};

/* In guarded.S. The vectors that it overwrites hold nothing of its callers' here. */
long unmap_or(void *address, size_t length, struct registers *registers, long number);
void unguarded_entry(void);

static void protect(const void *address, size_t length, int protection)
{
    size_t offset = (uintptr_t)address % page;
    assert_int_equal(mprotect((char *)address - offset, offset + length, protection), 0);
}

/* Diverts shmdt as an inline interposer would, so that the fixture's system call is redirected. */
static void pose_as_an_interposer(void)
{
    struct {
        uint32_t load, jump;
        void *target;
    } patch = {0x58000050 /* ldr x16, target */, 0xd61f0200 /* br x16 */, (void *)unmap_or};
    char *function = find(RTLD_DEFAULT, "shmdt");
    protect(function, sizeof patch, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(function, &patch, sizeof patch);
    protect(function, sizeof patch, PROT_READ | PROT_EXEC);
}

static void *frames[32];

static void spoil_registers(const reltap_event *event, void *calls)
{
    ++*(int *)calls;
    backtrace(frames, COUNT(frames));
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18\n"
                     "mov x\\n, #0\n"
                     ".endr\n"
                     ".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "movi v\\n\\().2d, #0\n"
                     ".endr\n"
                     ".irp n, 8,9,10,11,12,13,14,15\n"
                     "mov v\\n\\().d[1], xzr\n"
                     ".endr\n"
                     "msr nzcv, xzr\n"
                     "msr fpsr, xzr");
}

static void a_site_keeps_every_register_and_can_be_unwound(void)
{
    static int calls;
    backtrace(frames, 1); /* loads the unwinder */
    pose_as_an_interposer();
    subscribe(RELTAP_EVENT_RELEASE, 0, spoil_registers, &calls);
    struct registers before = {.general = {0xa0000000, 0x11}};
    for (size_t i = 2; i < COUNT(before.general); i++)
        before.general[i] = i * 0x0101010101010101;
    for (size_t i = 0; i < COUNT(before.vector); i++)
        before.vector[i] = ~i;
    struct registers after = before;
    calls = 0;
    assert_int_equal(unmap_or(map_pages(1), page, &after, 0), 0);
    assert_int_equal(calls, 1);
    assert_memory_equal(&before, &after, sizeof before);

    size_t at = 0;
    while (at < COUNT(frames) - 3 && (!frames[at] || strcmp(file_at(frames[at]), "bti_guarded.so")))
        at++;
    assert_ptr_equal(frames[at + 2], __builtin_return_address(0));
}

static void a_shared_svc_still_makes_the_other_call(void)
{
    pose_as_an_interposer();
    struct listener *listener = listen_to_releases();
    struct registers registers = {0};
    void *mapped = map_pages(1);
    assert_int_equal(unmap_or(mapped, page, &registers, SYS_getpid), getpid());
    assert_int_equal(releases_of(listener, mapped), 0);
    assert_int_equal(unmap_or(mapped, page, &registers, 0), 0);
    assert_int_equal(releases_of(listener, mapped), 1);
}

static void assert_call_is_refused(const void *code)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO); /* an emulator would report the signal */
        ((void (*)(void))code)();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGILL);
}

static void need_bti(void)
{
    if (!(getauxval(AT_HWCAP2) & HWCAP2_BTI))
        give_up("this CPU has no BTI");
}

static void rewritten_code_stays_guarded(void)
{
    need_bti();
    pose_as_an_interposer();
    struct listener *listener = listen_to_releases();
    void *mapped = map_pages(1);
    assert_int_equal(unmap_or(mapped, page, &(struct registers){0}, 0), 0);
    assert_int_equal(releases_of(listener, mapped), 1);
    assert_call_is_refused((const void *)unguarded_entry);
    close_session();
    assert_call_is_refused((const void *)unguarded_entry);
}

/* What the loader would do if the C library's start files had left libreltap its mark. */
static int guard_libreltap(struct dl_phdr_info *object, size_t size, void *data)
{
    for (size_t i = 0; strstr(object->dlpi_name, "/libreltap.so") && i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type == PT_LOAD && (header->p_flags & PF_X))
            protect((void *)(object->dlpi_addr + header->p_vaddr), header->p_memsz,
                    PROT_READ | PROT_EXEC | PROT_BTI);
    }
    return 0;
}

static pid_t minus_seven(void)
{
    return -7;
}

static void every_trampoline_runs_under_bti(void)
{
    need_bti();
    session(); /* this calls pthread_atfork, which comes with those start files, and has no pad */
    dl_iterate_phdr(guard_libreltap, NULL);
    struct listener *listener = listen_to_watched();
    for (const reltap_debug_site *site = reltap_debug.sites; site; site = site->next)
        protect(site->stub, 1, PROT_READ | PROT_EXEC | PROT_BTI);
    assert_call_is_refused((const char *)reltap_debug.routes->stub + 4);

    assert_true(hears_large_free(listener));
    assert_int_equal(syscall(SYS_getpid), getpid());
    pid_t (*saved)(void) = NULL;
    for (uint32_t words = 0; words <= 17; words++) {
        reltap_hook *hook =
            hook_typed("getppid", (void *)minus_seven, words < 17 ? words : RELTAP_HOOK_VARIADIC);
        saved = (pid_t(*)(void))find(RTLD_DEFAULT, "getppid");
        assert_int_equal(getppid(), -7);
        assert_int_equal(saved(), -7);
        assert_ok(reltap_remove_hook(hook));
    }
    assert_int_equal(saved(), getppid());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_site_keeps_every_register_and_can_be_unwound),
        isolated(a_shared_svc_still_makes_the_other_call),
        isolated(rewritten_code_stays_guarded),
        isolated(every_trampoline_runs_under_bti),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

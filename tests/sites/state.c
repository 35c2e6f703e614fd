/* A site in the program's own code keeps the flags, and on x86-64 the widest vector registers. */
#include "harness/listener.h"

/* Sets the flags, makes the call, and returns the flags. */
uint64_t call_with_flags(void *address, size_t length, uint64_t flags, long number);

#if defined(__x86_64__)
enum { FLAGS = 0xcd5 }; /* overflow, direction, sign, zero, adjust, parity and carry */
#define FUNCTION(name, body)                                                                \
    __asm__(".pushsection .text\n" name ": .cfi_startproc\n" body "ret\n.fill 8, 1, 0xcc\n" \
            ".cfi_endproc\n.popsection")
FUNCTION("call_with_flags", "mov %rcx, %rax; push %rdx; popf; syscall; pushf; pop %rax; cld\n");

/* Loads %zmm1, %zmm31 and %k1, calls munmap, and stores them back. */
void unmap_with_vectors(void *address, size_t length, char values[3][64]);
FUNCTION("unmap_with_vectors",
         "vmovdqu64 (%rdx), %zmm1; vmovdqu64 64(%rdx), %zmm31; kmovw 128(%rdx), %k1\n"
         "mov $11, %eax; syscall\n"
         "vmovdqu64 %zmm1, (%rdx); vmovdqu64 %zmm31, 64(%rdx); kmovw %k1, 128(%rdx)\n");
#else
#define FLAGS 0xf0000000UL
__asm__(".pushsection .text\n.balign 4\ncall_with_flags: .cfi_startproc\n"
        "mov x8, x3; msr nzcv, x2; svc #0; mrs x0, nzcv; ret\n.cfi_endproc\n.popsection");
#endif

static int heard_calls;

static void count(const reltap_event *event, void *data)
{
    char copy[256]; /* which a direction flag that was left set would spoil */
    memset(copy, 1, sizeof copy);
    heard_calls += copy[sizeof copy - 1];
}

static void the_flags_are_kept_by_calls_that_are_heard_and_by_others(void)
{
    need_source(subscribe(RELTAP_EVENT_RELEASE, 0, count, NULL), RELTAP_SOURCE_SITE);
    for (uint64_t flags = FLAGS;; flags = (flags - 1) & FLAGS) {
        char *address = map_pages(1);
        heard_calls = 0;
        assert_int_equal(call_with_flags(address, page, flags, SYS_munmap) & FLAGS, flags);
        assert_int_equal(call_with_flags(NULL, 0, flags, SYS_getpid) & FLAGS, flags);
        assert_int_equal(heard_calls, 1);
        if (!flags)
            break;
    }
}

#if defined(__x86_64__)
static void spoil_vectors(const reltap_event *event, void *data)
{
    unmap_with_vectors(NULL, 0, (char[3][64]){0});
    heard_calls++;
}

static void the_widest_vectors_are_kept(void)
{
    if (!__builtin_cpu_supports("avx512f"))
        give_up("this CPU has no AVX-512");
    need_source(subscribe(RELTAP_EVENT_RELEASE, 0, spoil_vectors, NULL), RELTAP_SOURCE_SITE);
    char before[3][64], after[3][64];
    memset(before, 0x5a, sizeof before);
    heard_calls = 0;
    unmap_with_vectors(map_pages(1), page, memcpy(after, before, sizeof after));
    assert_memory_equal(before, after, sizeof after);
    assert_int_equal(heard_calls, 1);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(the_flags_are_kept_by_calls_that_are_heard_and_by_others),
#if defined(__x86_64__)
        isolated(the_widest_vectors_are_kept),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

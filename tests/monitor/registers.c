/* A redirected system call keeps every register that the instruction keeps, since the code around
 * it counts on them. libc's munmap is so short that its caller can see this. */
#include "harness/listener.h"

enum { INTEGERS = 4, VECTORS = 16 };

struct registers {
    uint64_t integers[INTEGERS];
    uint64_t vectors[VECTORS][2];
};

/* Loads the registers from `values`, calls unmap(address, length), and stores them back. */
void call_with_registers(void *address, size_t length, void *unmap, struct registers *values);

#if defined(__x86_64__)
__asm__(".pushsection .text\n"
        "call_with_registers:\n"
        "    push %rbx\n"
        "    mov %rcx, %rbx\n"
        "    mov %rdx, %rax\n"
        "    mov 0(%rbx), %rdx; mov 8(%rbx), %r8; mov 16(%rbx), %r9; mov 24(%rbx), %r10\n"
        "    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    movups 32+16*\\n(%rbx), %xmm\\n\n"
        "    .endr\n"
        "    call *%rax\n"
        "    mov %rdx, 0(%rbx); mov %r8, 8(%rbx); mov %r9, 16(%rbx); mov %r10, 24(%rbx)\n"
        "    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    movups %xmm\\n, 32+16*\\n(%rbx)\n"
        "    .endr\n"
        "    pop %rbx\n"
        "    ret\n"
        ".popsection");
#else
__asm__(".pushsection .text\n"
        ".balign 4\n"
        "call_with_registers:\n"
        "    stp x19, x30, [sp, -16]!\n"
        "    mov x19, x3\n"
        "    ldp x5, x9, [x19]\n"
        "    ldp x16, x17, [x19, 16]\n"
        "    .irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    ldr q\\n, [x19, 32+16*(\\n-16)]\n"
        "    .endr\n"
        "    blr x2\n"
        "    stp x5, x9, [x19]\n"
        "    stp x16, x17, [x19, 16]\n"
        "    .irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    str q\\n, [x19, 32+16*(\\n-16)]\n"
        "    .endr\n"
        "    ldp x19, x30, [sp], 16\n"
        "    ret\n"
        ".popsection");
#endif

static int spoiled;

static void nothing(void)
{
}

static void spoil_registers(const reltap_event *event, void *data)
{
    call_with_registers(NULL, 0, nothing, &(struct registers){0});
    spoiled++;
}

static bool munmap_keeps_registers(void)
{
    struct registers before, after;
    for (size_t i = 0; i < sizeof before; i++)
        ((unsigned char *)&before)[i] = (unsigned char)(i % 251 + 1);
    after = before;
    call_with_registers(map_pages(1), page, find(RTLD_DEFAULT, "munmap"), &after);
    return memcmp(&before, &after, sizeof before) == 0;
}

static void a_site_keeps_the_registers(void)
{
    if (!munmap_keeps_registers())
        give_up("this libc's munmap changes registers itself");
    need_source(subscribe(RELTAP_EVENT_RELEASE, 0, spoil_registers, NULL), RELTAP_SOURCE_SITE);
    spoiled = 0;
    assert_true(munmap_keeps_registers());
    assert_int_equal(spoiled, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {isolated(a_site_keeps_the_registers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

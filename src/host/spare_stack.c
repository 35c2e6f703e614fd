#include "host/spare_stack.h"

#include "base/sys.h"

/* Not swapcontext, of which AddressSanitizer would warn in the program's name. */
__attribute__((visibility("hidden"))) void call_with_stack(void (*function)(void), void *top);

__asm__(".pushsection .text\n"
        ".globl call_with_stack\n"
        ".hidden call_with_stack\n"
        ".type call_with_stack, %function\n"
        ".balign 16\n"
        "call_with_stack:\n"
#if defined(__x86_64__)
        "push %rbp; mov %rsp, %rbp; mov %rsi, %rsp; call *%rdi; leave; ret\n"
#elif defined(__aarch64__)
        "stp x29, x30, [sp, #-16]!; mov x29, sp; mov sp, x1; blr x0\n"
        "mov sp, x29; ldp x29, x30, [sp], #16; ret\n"
#else
#error "add how this CPU changes stacks"
#endif
        ".size call_with_stack, . - call_with_stack\n"
        ".popsection");

/* No signal may come meanwhile. The kernel would put its frame over one that is on the signal
 * stack, and a garbage collector would not know where the thread's stack is. */
void call_on_spare_stack(void (*function)(void))
{
    static _Alignas(64) char stack[512 * 1024];
    uint64_t mask = sys_mask_signals(ALL_SIGNALS);
    call_with_stack(function, stack + sizeof stack);
    sys_mask_signals(mask);
}

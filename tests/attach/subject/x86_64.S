/* int hold_registers(volatile int *until, int wide), as in subject.h. */
#define GENERAL rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
#define RED_ZONE -128(%rsp)
#define WIDE -8(%rsp)

    .section .rodata
    .balign 32
patterns:
    .set value, 1
    .rept 15 * 8
    .long value * 0x01010101
    .set value, value + 1
    .endr

    .text
    .globl hold_registers
    .type hold_registers, @function
hold_registers:
    .cfi_startproc
    .irp saved, rbx, rbp, r12, r13, r14, r15
    push %\saved
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\saved, 0
    .endr
    mov %esi, WIDE
    movq $77, RED_ZONE
    fldpi
    .irp n, VECTORS
    movdqa patterns + 32 * \n(%rip), %xmm\n
    .endr
    test %esi, %esi
    jz 1f
    .irp n, VECTORS
    vmovdqa patterns + 32 * \n(%rip), %ymm\n
    .endr
1:  .set value, -1000
    .irp name, GENERAL
    mov $value, %\name
    .set value, value + 1
    .endr
    std

    /* A flag that is lost between a comparison and its branch fails too. */
2:  .set value, -1000
    .irp name, GENERAL
    cmp $value, %\name
    jne 5f
    .set value, value + 1
    .endr
    cmpq $77, RED_ZONE
    jne 5f
    cmpl $0, (%rdi)
    je 2b

    cmpl $0, WIDE
    je 3f
    .irp n, VECTORS
    vpxor patterns + 32 * \n(%rip), %ymm\n, %ymm15
    vptest %ymm15, %ymm15
    jnz 5f
    .endr
3:  .irp n, VECTORS
    pcmpeqb patterns + 32 * \n(%rip), %xmm\n
    pmovmskb %xmm\n, %eax
    cmp $0xffff, %eax
    jne 5f
    .endr
    fldpi
    fucomip %st(1), %st
    jp 5f
    jne 5f
    pushf
    pop %rax
    not %eax
    shr $10, %eax /* the direction flag */
    and $1, %eax
    jmp 6f
5:  mov $1, %eax
6:  cld
    fstp %st(0)
    .irp saved, r15, r14, r13, r12, rbp, rbx
    pop %\saved
    .cfi_adjust_cfa_offset -8
    .endr
    ret
    .cfi_endproc
    .size hold_registers, . - hold_registers

    .section .note.GNU-stack, "", @progbits

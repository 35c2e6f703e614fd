/* Where a site's stub leads. It comes with the site in %r11 and the address to go on at in %rcx,
 * the two registers that `syscall` clobbers. */
#include <cet.h>

#define RED_ZONE 128
#define XSAVE_HEADER 512

    .text
    .hidden arch_saved_components
    .hidden arch_saved_bytes

    .globl arch_site_entry
    .hidden arch_site_entry
    .type arch_site_entry, @function
    .balign 16
arch_site_entry:
    .cfi_startproc simple
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    endbr64
    lea -RED_ZONE(%rsp), %rsp
    .cfi_adjust_cfa_offset RED_ZONE
    push %rcx
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rip, 0
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    pushf
    cld
    push %rax
    push %r9
    push %r8
    push %r10
    push %rdx
    push %rsi
    push %rdi
    mov %r11, %rdi
    mov %rsp, %rsi
    sub arch_saved_bytes(%rip), %rsp
    and $-64, %rsp
    mov arch_saved_components(%rip), %eax
    test %eax, %eax
    jz 3f

    xor %edx, %edx
    .irp at, 0, 8, 16           /* the part of the header that xrstor checks */
    mov %rdx, XSAVE_HEADER + \at(%rsp)
    .endr
    xsave (%rsp)
    call site_entered
    mov %rax, %r11
    mov arch_saved_components(%rip), %eax
    xor %edx, %edx
    xrstor (%rsp)

    /* Not by popf, which would also bring back the trap flag of a debugger's single step. */
1:  mov -8(%rbp), %eax
    bt $10, %eax
    jnc 2f
    std
2:  rol $8, %ax
    and $8, %al
    add $0x78, %al              /* overflows if the overflow flag was set */
    sahf
    mov %r11, %rax
    mov -64(%rbp), %rdi
    mov -56(%rbp), %rsi
    mov -48(%rbp), %rdx
    mov -40(%rbp), %r10
    mov -32(%rbp), %r8
    mov -24(%rbp), %r9
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, RED_ZONE + 8
    .cfi_restore %rbp
    pop %rcx
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rcx
    lea RED_ZONE(%rsp), %rsp
    .cfi_adjust_cfa_offset -RED_ZONE
    notrack jmp *%rcx
    .cfi_restore_state

3:  fxsave (%rsp)
    call site_entered
    mov %rax, %r11
    fxrstor (%rsp)
    jmp 1b
    .cfi_endproc
    .size arch_site_entry, . - arch_site_entry

    .section .note.GNU-stack, "", @progbits

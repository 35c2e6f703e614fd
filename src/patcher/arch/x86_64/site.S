/* Where a site's stub leads. It comes with the site in %r11 and the address to go on at in %rcx,
 * the two registers that `syscall` clobbers. */
#include "patcher/arch/layout.h"

#include <cet.h>
#include <sys/syscall.h>

#define RED_ZONE 128
#define VECTOR_BYTES 832        /* the XSAVE area up to the end of the AVX state */
#define XSAVE_HEADER 512
#define SSE_AND_AVX 6

    .text
    .hidden arch_has_xsave
    .hidden site_numbers
    .hidden site_mmap_flags
    .hidden site_mmap_afterwards

/* For syscall(). Any other call goes back to libc's own instruction, with no frame of ours. */
    .globl arch_site_filter
    .hidden arch_site_filter
    .type arch_site_filter, @function
    .balign 16
arch_site_filter:
    .cfi_startproc simple
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    endbr64
    cmp $SITE_NUMBERS, %eax
    jae 1f
    bt %eax, site_numbers(%rip)
    jc arch_site_entry
1:  sub $2, %rcx
    notrack jmp *%rcx
    .cfi_endproc
    .size arch_site_filter, . - arch_site_filter

/* For mmap, which seldom replaces a mapping. */
    .globl arch_site_mmap
    .hidden arch_site_mmap
    .type arch_site_mmap, @function
    .balign 16
arch_site_mmap:
    .cfi_startproc simple
    .cfi_def_cfa %rsp, 0
    .cfi_register %rip, %rcx
    endbr64
    cmp $SYS_mmap, %eax
    jne arch_site_entry
    test site_mmap_flags(%rip), %r10d
    jnz arch_site_entry
    lea -RED_ZONE(%rsp), %rsp
    .cfi_adjust_cfa_offset RED_ZONE
    push %rcx
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rip, 0
    syscall
    pop %rcx
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rcx
    lea RED_ZONE(%rsp), %rsp
    .cfi_adjust_cfa_offset -RED_ZONE
    cmpq $0, site_mmap_afterwards(%rip)
    jne 1f
    notrack jmp *%rcx
1:  xor %r11d, %r11d
    jmp arch_site_entry
    .cfi_endproc
    .size arch_site_mmap, . - arch_site_mmap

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
    push %rax
    push %r9
    push %r8
    push %r10
    push %rdx
    push %rsi
    push %rdi
    mov %r11, %rdi
    mov %rsp, %rsi
    /* The flags need no saving: a compiler takes any inline assembly to clobber them. */
    sub $VECTOR_BYTES, %rsp
    and $-64, %rsp
    cmpb $0, arch_has_xsave(%rip)
    je 2f

    xor %edx, %edx
    .irp at, 0, 8, 16           /* the part of the header that xrstor checks */
    mov %rdx, XSAVE_HEADER + \at(%rsp)
    .endr
    mov $SSE_AND_AVX, %eax
    xsave (%rsp)
    call site_entered
    mov %rax, %r11
    mov $SSE_AND_AVX, %eax
    xor %edx, %edx
    xrstor (%rsp)
    mov %r11, %rax

1:  mov -56(%rbp), %rdi
    mov -48(%rbp), %rsi
    mov -40(%rbp), %rdx
    mov -32(%rbp), %r10
    mov -24(%rbp), %r8
    mov -16(%rbp), %r9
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

2:  fxsave (%rsp)
    call site_entered
    fxrstor (%rsp)
    jmp 1b
    .cfi_endproc
    .size arch_site_entry, . - arch_site_entry

    .section .note.GNU-stack, "", @progbits

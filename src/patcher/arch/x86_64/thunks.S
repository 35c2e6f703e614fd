/* The stubs and thunks of arch.h. The link travels in %r11, which any call may clobber. */
#include "cpu.h"
#include "patcher/arch/layout.h"

#include <cet.h>

.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign 16
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro enter_frame
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm

.macro leave_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

    .text
    .hidden stub_links

function arch_stubs
    .set index, 0
    .rept STUB_COUNT
    endbr64
    mov stub_links + 8 * index(%rip), %r11
    jmp *LINK_THUNK(%r11)
    .balign STUB_BYTES, 0xcc
    .set index, index + 1
    .endr
end arch_stubs

function arch_thunk_pass
    endbr64
    jmp *LINK_NEXT(%r11)
end arch_thunk_pass

function arch_thunk_variadic
    endbr64
    jmp *LINK_FUNCTION(%r11)
end arch_thunk_variadic

.macro thunk words, link, caller
function arch_thunk_\words
    endbr64
    mov %r11, \link
    mov (%rsp), \caller
    jmp *LINK_FUNCTION(%r11)
end arch_thunk_\words
.endm

thunk 0, %rdi, %rsi
thunk 1, %rsi, %rdx
thunk 2, %rdx, %rcx
thunk 3, %rcx, %r8
thunk 4, %r8, %r9

function arch_thunk_frame
    endbr64
    enter_frame
    mov LINK_WORDS(%r11), %r10
    test $1, %r10b              /* words - 4 pushes follow, and the call needs an even number */
    jz 1f
    push %r10
1:  push 8(%rbp)
    sub $REGISTER_WORDS, %r10
    jb 3f
    push %r11
    jz 4f
2:  push 8(%rbp, %r10, 8)
    dec %r10
    jnz 2b
    jmp 4f
3:  mov %r11, %r9
4:  call *LINK_FUNCTION(%r11)
    leave_frame
    ret
end arch_thunk_frame

function arch_thunk_gate
    endbr64
    enter_frame
    push %r11
    push %rax                   /* a variadic call's count of vector arguments */
    push %rax
    push 16(%rbp)
    push %r9
    push %r8
    push %rcx
    push %rdx
    push %rsi
    push %rdi
    mov %rsp, %rdi
    mov %r11, %rsi
    mov 8(%rbp), %rdx
    call *LINK_FUNCTION(%r11)
    test %al, %al
    jz 1f
    pop %rax
    .cfi_remember_state
    leave_frame
    ret
    .cfi_restore_state
1:  pop %rdi
    pop %rsi
    pop %rdx
    pop %rcx
    pop %r8
    pop %r9
    mov -16(%rbp), %rax
    mov -8(%rbp), %r11
    leave_frame
    jmp *LINK_NEXT(%r11)
end arch_thunk_gate

function arch_thunk_steer
    endbr64
    enter_frame
    .irp word, rdi, rsi, rdx, rcx, r8, r9, rax, rax
    push %\word
    .endr
    sub $128, %rsp
    .irp real, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\real, 16 * \real(%rsp)
    .endr
    mov %r11, %rdi
    mov %rbp, %rsi
    mov 8(%rbp), %rdx
    call *LINK_STEER(%r11)
    mov %rax, %r11
    .irp real, 0, 1, 2, 3, 4, 5, 6, 7
    movups 16 * \real(%rsp), %xmm\real
    .endr
    add $128, %rsp
    .irp word, rax, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\word
    .endr
    leave_frame
    jmp *%r11
end arch_thunk_steer

function arch_thunk_capture
    endbr64
    enter_frame
    sub $FRAME_BYTES, %rsp
    .set offset, 0
    .irp word, rdi, rsi, rdx, rcx, r8, r9
    mov %\word, offset(%rsp)
    .set offset, offset + 8
    .endr
    .irp real, 0, 1, 2, 3, 4, 5, 6, 7
    movsd %xmm\real, FRAME_REALS + 8 * \real(%rsp)
    .endr
    lea 16(%rbp), %rax
    mov %rax, FRAME_STACK(%rsp)
    mov 8(%rbp), %rax
    mov %rax, FRAME_CALLER(%rsp)
    mov %rsp, %rdi
    mov %r11, %rsi
    call link_captured
    mov FRAME_RESULT(%rsp), %rax
    movq %rax, %xmm0
    leave_frame
    ret
end arch_thunk_capture

    .section .data.rel.ro, "aw"
    .globl arch_thunk_registers
    .hidden arch_thunk_registers
    .balign 8
arch_thunk_registers:
    .quad arch_thunk_0, arch_thunk_1, arch_thunk_2, arch_thunk_3, arch_thunk_4

    .section .note.GNU-stack, "", @progbits

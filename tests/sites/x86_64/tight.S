/* A system call that takes its number third, with only short instructions near it. */
    .text
    .globl tight
    .type tight, @function
tight:
    .cfi_startproc
    .fill 130, 1, 0xf8          /* clc */
    mov %edx, %eax
    syscall
    .fill 130, 1, 0xf8
    ret
    .cfi_endproc
    .size tight, . - tight

    .section .note.GNU-stack, "", @progbits

/* munmap's system call, with neither padding nor a replaceable instruction near it. */
#include <sys/syscall.h>

    .text
    .globl cramped
    .type cramped, @function
cramped:
    .cfi_startproc
    .fill 130, 1, 0xf8          /* clc */
    mov $SYS_munmap, %eax
    jmp 1f
1:  syscall
    .fill 130, 1, 0xf8
    ret
    .cfi_endproc
    .size cramped, . - cramped

    .section .note.GNU-stack, "", @progbits

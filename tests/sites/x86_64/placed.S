/* Functions that each make munmap's system call, laid out in every awkward way. The table `placed`
 * lists them and ends with 0. */
#include <sys/syscall.h>

    .section .data.rel.ro, "aw"
    .globl placed
    .type placed, @object
    .balign 8
placed:

/* Starts a function so that the instruction `skip` bytes into it is `offset` past a boundary. */
.macro begin boundary, offset, skip
    .text
    .balign \boundary, 0xf4
    .fill (3 * \boundary + \offset - \skip) % \boundary, 1, 0xf4
1:  .cfi_startproc
    .pushsection .data.rel.ro
    .quad 1b
    .popsection
.endm

.macro end
    .cfi_endproc
.endm

/* The call is at that offset, and padding follows. */
.macro padded boundary, offset
    begin \boundary, \offset, 5
    mov $SYS_munmap, %eax
    syscall
    ret
    .fill 5, 1, 0x90
    end
.endm

/* With no padding in reach, the load of the number is at that offset. */
.macro unpadded boundary, offset
    begin \boundary, \offset, 130
    .fill 130, 1, 0xf8          /* clc */
    mov $SYS_munmap, %eax
    syscall
    .fill 130, 1, 0xf8
    ret
    end
.endm

    .set offset, 0
    .rept 64
    padded 64, offset
    unpadded 64, offset
    .set offset, offset + 1
    .endr

    .irp offset, 4090, 4092, 4094, 4095
    padded 4096, \offset
    unpadded 4096, \offset
    .endr

/* The number is loaded early, or comes through another register, or by a jump past another. */
    begin 64, 0, 0
    mov $SYS_munmap, %eax
    mov %rdi, %rdx
    mov %rdx, %rdi
    syscall
    ret
    .fill 5, 1, 0x90
    end

    begin 64, 0, 0
    mov $SYS_munmap, %r9d
    jmp 2f
    .fill 5, 1, 0x90
2:  mov %r9d, %eax
    syscall
    ret
    end

    begin 64, 0, 0
    mov $SYS_munmap, %eax
    jmp 2f
    mov $SYS_getpid, %eax
2:  syscall
    ret
    .fill 5, 1, 0x90
    end

/* The bytes of a call inside a constant must be left alone. */
    begin 64, 0, 0
    movabs $0x00050f0000000bb8, %rdx
    mov $SYS_munmap, %eax
    syscall
    shr $40, %rdx
    sub $0x050f, %rdx
    or %rdx, %rax
    ret
    .fill 5, 1, 0x90
    end

    .section .data.rel.ro
    .quad 0
    .size placed, . - placed

    .section .note.GNU-stack, "", @progbits

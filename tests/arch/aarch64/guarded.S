/* A BTI-marked library with a munmap site, in a function that shows what the site kept. */
#include "macros.inc"

#include <sys/syscall.h>

/* long unmap_or(address, length, struct registers *, number): makes the system call `number`, or
 * munmap if that is 0, by one `svc`. Loads the registers before it, and stores them after. */
    .globl unmap_or, unguarded_entry
    .type unmap_or, %function
    .type unguarded_entry, %function
unmap_or:
    .cfi_startproc
    bti c
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    ldr q\n, [x2, #256 + 16 * \n]
    .endr
    ldp x4, x5, [x2]
    msr nzcv, x4
    msr fpsr, x5
    .irp n, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
    ldr x\n, [x2, #8 * \n]
    .endr
    mov x8, x3
    cbnz x3, 1f
    mov x8, #SYS_munmap
    nop
1:  svc #0
    .irp n, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
    str x\n, [x2, #8 * \n]
    .endr
    mrs x4, nzcv
    mrs x5, fpsr
    stp x4, x5, [x2]
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    str q\n, [x2, #256 + 16 * \n]
    .endr
unguarded_entry:
    ret
    .cfi_endproc
    .size unmap_or, . - unmap_or

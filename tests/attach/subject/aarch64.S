/* int hold_registers(volatile int *until, int wide), as in subject.h. x0 stays `until`, and x1 is
 * the scratch register. */
#define GENERAL 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, \
                24, 25, 26, 27, 28, 29, 30
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, \
                23, 24, 25, 26, 27, 28, 29, 30, 31
#define SAVED 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
#define SAVED_VECTORS 8, 9, 10, 11, 12, 13, 14, 15
#define WIDE [sp, 248]

    .arch armv8-a+sve
    .text
    .globl hold_registers
    .type hold_registers, %function
hold_registers:
    .cfi_startproc
    sub sp, sp, 256
    .cfi_adjust_cfa_offset 256
    .irp n, SAVED
    str x\n, [sp, 8 * \n]
    .cfi_rel_offset x\n, 8 * \n
    .endr
    .irp n, SAVED_VECTORS
    str d\n, [sp, 8 * \n]
    .endr
    str w1, WIDE
    .irp n, VECTORS
    movi v\n\().16b, 1 + \n
    .endr
    cbz w1, 1f
    .irp n, VECTORS
    dup z\n\().b, 1 + \n
    .endr
    ptrue p1.b
1:  .irp n, GENERAL
    mov x\n, 1000 + \n
    .endr

    /* A flag that is lost between a comparison and its branch fails too. */
2:  .irp n, GENERAL
    cmp x\n, 1000 + \n
    b.ne 5f
    .endr
    ldr w1, [x0]
    cbz w1, 2b

    ldr w1, WIDE
    cbz w1, 3f
    .irp n, VECTORS
    subr z\n\().b, z\n\().b, 1 + \n
    cmpeq p2.b, p1/z, z\n\().b, 0
    cntp x2, p1, p2.b
    rdvl x3, 1
    cmp x2, x3
    b.ne 5f
    .endr
    b 4f
3:  .irp n, VECTORS
    addv b\n, v\n\().16b
    umov w1, v\n\().b[0]
    cmp w1, (16 * (1 + \n)) & 255
    b.ne 5f
    .endr
4:  mov w0, 0
    b 6f
5:  mov w0, 1
6:  .irp n, SAVED
    ldr x\n, [sp, 8 * \n]
    .endr
    .irp n, SAVED_VECTORS
    ldr d\n, [sp, 8 * \n]
    .endr
    add sp, sp, 256
    .cfi_adjust_cfa_offset -256
    ret
    .cfi_endproc
    .size hold_registers, . - hold_registers

    .section .note.GNU-stack, "", %progbits

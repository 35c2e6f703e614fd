/* Where a site's stub leads. `svc` keeps every register but x0, so the stub has pushed x16 and x30,
 * called here, and will pop them and branch back.
 *
 * The stub has no CFI. This frame's leaps over it, straight to the site. The function there may
 * still hold its own return address in x30, so ours is described in x16's column. */
#include "cpu.h"
#include "macros.inc"

#define GENERAL 16              /* after the frame record: the arguments, the number, the rest */
#define STUB (GENERAL + 18 * 8)
#define STATUS (STUB + 16)      /* nzcv and fpsr */
#define VECTORS (STATUS + 16)
#define FRAME (VECTORS + 32 * 16)

/* DW_CFA_expression: x16 is at x30 + SITE_STUB_RESUME. */
.macro resume_is_in_stub
    .cfi_escape 0x10, 16, 2, 0x70 + 30, SITE_STUB_RESUME
.endm

.macro pairs op, kind, at, bytes, a, b, rest:vararg
    \op \kind\a, \kind\b, [sp, #\at]
    .ifnb \rest
    pairs \op, \kind, (\at+\bytes), \bytes, \rest
    .endif
.endm

.macro registers op
    pairs \op, x, GENERAL, 16, 0, 1, 2, 3, 4, 5, 8, 6, 7, 9, 10, 11, 12, 13, 14, 15, 17, 18
    pairs \op, q, VECTORS, 32, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    pairs \op, q, (VECTORS+256), 32, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
.endm

function arch_site_entry
    .cfi_return_column x16
    .cfi_def_cfa_offset 16
    .cfi_offset x30, -8
    resume_is_in_stub
    bti c
    sub sp, sp, #FRAME
    .cfi_adjust_cfa_offset FRAME
    ldur x16, [x30, #SITE_STUB_RESUME]
    stp x29, x16, [sp]
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x16, 8
    mov x29, sp
    str x30, [sp, #STUB]
    registers stp
    mrs x0, nzcv
    mrs x1, fpsr
    stp x0, x1, [sp, #STATUS]

    ldur x0, [x30, #SITE_STUB_SITE]
    add x1, sp, #GENERAL
    bl site_entered
    str x0, [sp, #GENERAL]

    ldp x0, x1, [sp, #STATUS]
    msr nzcv, x0
    msr fpsr, x1
    registers ldp
    ldr x30, [sp, #STUB]
    ldr x29, [sp]
    add sp, sp, #FRAME
    .cfi_adjust_cfa_offset -FRAME
    .cfi_restore x29
    resume_is_in_stub
    ret
end arch_site_entry

/* For libc's syscall(), whose stub keeps x30 in x17. It is an ordinary function that has only to
 * return, so no register needs saving, and this frame stands in for its own. A thread that waits in
 * any other call can then be unwound. */
    .hidden site_numbers
function arch_site_filter
    .cfi_register x30, x17
    bti c
    adrp x16, site_numbers
    add x16, x16, :lo12:site_numbers
    add x16, x16, w8, uxth
    ldrb w16, [x16]
    cbnz w16, 2f
    svc #0
    mov xzr, x8                 /* see OWN_SYSTEM_CALL */
    ret

2:  stp x29, x17, [sp, #-80]!
    .cfi_adjust_cfa_offset 80
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    pairs stp, x, 16, 16, 0, 1, 2, 3, 4, 5, 8, 30
    ldur x0, [x30, #SITE_STUB_SITE]
    add x1, sp, #16
    bl site_entered
    str x0, [sp, #16]
    pairs ldp, x, 16, 16, 0, 1, 2, 3, 4, 5, 8, 30
    ldp x29, x17, [sp], #80
    .cfi_adjust_cfa_offset -80
    .cfi_restore x29
    .cfi_register x30, x17
    ret
end arch_site_filter

/* The stubs and thunks of arch.h. The link travels in x17 and jumps go through x16: any call may
 * clobber those two, and `bti c` accepts a jump through no others. */
#include "cpu.h"
#include "macros.inc"
#include "patcher/arch/layout.h"

.macro jump field
    ldr x16, [x17, #\field]
    br x16
.endm

.macro enter_frame bytes
    stp x29, x30, [sp, #-\bytes]!
    .cfi_def_cfa_offset \bytes
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro leave_frame bytes
    mov sp, x29
    ldp x29, x30, [sp], #\bytes
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

    .hidden stub_links

function arch_stubs
    .set index, 0
    .rept STUB_COUNT
    bti c
    adrp x17, stub_links + 8 * index
    ldr x17, [x17, #:lo12:stub_links + 8 * index]
    b 1f
    .set index, index + 1
    .endr
1:  add x16, x17, #LINK_THUNK
    ldar x16, [x16]             /* the thunk must see the fields that were stored before it */
    br x16
end arch_stubs

function arch_thunk_pass
    bti c
    jump LINK_NEXT
end arch_thunk_pass

function arch_thunk_variadic
    bti c
    jump LINK_FUNCTION
end arch_thunk_variadic

.macro thunk words, after
function arch_thunk_\words
    bti c
    mov x\words, x17
    mov x\after, x30
    jump LINK_FUNCTION
end arch_thunk_\words
.endm

thunk 0, 1
thunk 1, 2
thunk 2, 3
thunk 3, 4
thunk 4, 5
thunk 5, 6
thunk 6, 7

function arch_thunk_frame
    bti c
    enter_frame 16
    ldr x9, [x17, #LINK_WORDS]
    subs x9, x9, #REGISTER_WORDS    /* how many are on the stack; -1 leaves x7 for the link */
    add x10, x9, #3
    and x10, x10, #-2
    sub sp, sp, x10, lsl #3
    add x10, sp, x9, lsl #3
    str x30, [x10, #8]
    b.lo 2f
    str x17, [x10]
    b.eq 3f
1:  add x10, x29, x9, lsl #3
    ldr x10, [x10, #8]
    subs x9, x9, #1
    str x10, [sp, x9, lsl #3]
    b.ne 1b
    b 3f
2:  mov x7, x17
3:  ldr x16, [x17, #LINK_FUNCTION]
    blr x16
    leave_frame 16
    ret
end arch_thunk_frame

function arch_thunk_gate
    bti c
    enter_frame 96
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    stp x8, x17, [sp, #80]
    add x0, sp, #16
    mov x1, x17
    mov x2, x30
    ldr x16, [x17, #LINK_FUNCTION]
    blr x16
    mov w16, w0
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x4, x5, [sp, #48]
    ldp x6, x7, [sp, #64]
    ldp x8, x17, [sp, #80]
    leave_frame 96
    tbz w16, #0, 1f
    ret
1:  jump LINK_NEXT
end arch_thunk_gate

.macro each_argument move
    \move x0, x1, [sp, #16]
    \move x2, x3, [sp, #32]
    \move x4, x5, [sp, #48]
    \move x6, x7, [sp, #64]
    \move x8, x9, [sp, #80]
    \move q0, q1, [sp, #96]
    \move q2, q3, [sp, #128]
    \move q4, q5, [sp, #160]
    \move q6, q7, [sp, #192]
.endm

function arch_thunk_steer
    bti c
    enter_frame 224
    each_argument stp
    mov x0, x17
    add x1, sp, #224
    mov x2, x30
    ldr x16, [x17, #LINK_STEER]
    blr x16
    mov x16, x0
    each_argument ldp
    leave_frame 224
    br x16
end arch_thunk_steer

function arch_thunk_capture
    bti c
    enter_frame 16
    sub sp, sp, #FRAME_BYTES
    stp x0, x1, [sp]
    stp x2, x3, [sp, #16]
    stp x4, x5, [sp, #32]
    stp x6, x7, [sp, #48]
    stp d0, d1, [sp, #FRAME_REALS]
    stp d2, d3, [sp, #FRAME_REALS + 16]
    stp d4, d5, [sp, #FRAME_REALS + 32]
    stp d6, d7, [sp, #FRAME_REALS + 48]
    add x9, x29, #16
    str x9, [sp, #FRAME_STACK]
    str x30, [sp, #FRAME_CALLER]
    mov x0, sp
    mov x1, x17
    bl link_captured
    ldr x0, [sp, #FRAME_RESULT]
    fmov d0, x0
    leave_frame 16
    ret
end arch_thunk_capture

    .section .data.rel.ro, "aw"
    .globl arch_thunk_registers
    .hidden arch_thunk_registers
    .balign 8
arch_thunk_registers:
    .irp words, 0, 1, 2, 3, 4, 5, 6
    .quad arch_thunk_\words
    .endr

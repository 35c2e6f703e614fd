/* NAMES functions that return 7, named MPI_f0 and so on, and the array `slots` with a relocation
 * for each. The assembler makes them in a fraction of the time that the compiler would. */
#include "names.h"

    .altmacro
.macro name n
    .text
    .globl MPI_f\n
    .type MPI_f\n, STT_FUNC
MPI_f\n:
#if defined(__x86_64__)
    mov $7, %eax
#elif defined(__aarch64__)
    mov x0, #7
#endif
    ret
    .data
    .quad MPI_f\n
.endm

    .data
    .balign 8
    .globl slots
slots:
    .set count, 0
    .rept NAMES
    name %count
    .set count, count + 1
    .endr

    .section .note.GNU-stack, "", %progbits

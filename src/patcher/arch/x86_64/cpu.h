/* x86-64. arch.h says what these mean. */
#ifndef PATCHER_ARCH_CPU_H
#define PATCHER_ARCH_CPU_H

#define RELOC_JUMP_SLOT R_X86_64_JUMP_SLOT
#define RELOC_GLOB_DAT R_X86_64_GLOB_DAT
#define RELOC_ABSOLUTE R_X86_64_64

#define STUB_BYTES 16
#define REGISTER_WORDS 6

#define INSTRUCTIONS instructions_x86_64
#define CALL_BYTES 2
#define SITE_BYTES 5
#define SITE_REACH 0x7fff0000L

#endif

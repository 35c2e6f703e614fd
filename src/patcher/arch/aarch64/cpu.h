/* aarch64. arch.h says what these mean. */
#ifndef PATCHER_ARCH_CPU_H
#define PATCHER_ARCH_CPU_H

#define RELOC_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define RELOC_GLOB_DAT R_AARCH64_GLOB_DAT
#define RELOC_ABSOLUTE R_AARCH64_ABS64

#define STUB_BYTES 16
#define REGISTER_WORDS 8

#define INSTRUCTIONS instructions_aarch64

/* The `svc` itself. It and `b` are among the few instructions that the architecture allows to be
 * exchanged while another core runs them. */
#define CALL_BYTES 4
#define SITE_BYTES 4
#define SITE_REACH 0x7ff0000L

/* The data in a site's stub, from the address that its call of arch_site_entry returns to. */
#define SITE_STUB_SITE 20
#define SITE_STUB_RESUME 28

#endif

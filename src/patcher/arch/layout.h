/* The numbers that C and assembly share. routes.h checks the offsets. */
#ifndef PATCHER_ARCH_LAYOUT_H
#define PATCHER_ARCH_LAYOUT_H

#define STUB_COUNT 4096
#define SITE_NUMBERS 512

/* Offsets in struct link. */
#define LINK_NEXT 8
#define LINK_THUNK 24
#define LINK_FUNCTION 32
#define LINK_WORDS 40

#endif

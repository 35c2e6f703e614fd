/* The numbers that C and assembly share. links.h checks the offsets. */
#ifndef PATCHER_ARCH_LAYOUT_H
#define PATCHER_ARCH_LAYOUT_H

#define STUB_COUNT 16384

/* Offsets in struct link. */
#define LINK_NEXT 8
#define LINK_THUNK 24
#define LINK_FUNCTION 32
#define LINK_WORDS 40
#define LINK_STEER 48

/* Offsets in struct frame, and its size. */
#define FRAME_REALS 144
#define FRAME_STACK 208
#define FRAME_CALLER 216
#define FRAME_RESULT 224
#define FRAME_BYTES 240

#endif

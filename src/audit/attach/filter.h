/* What a seccomp filter would do with a system call, worked out without making it. */
#ifndef AUDIT_ATTACH_FILTER_H
#define AUDIT_ATTACH_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* Bits. A call that only fails is survived, and one that raises SIGSYS is not. */
enum fate { FATE_SURVIVES = 1, FATE_DIES = 2, FATE_EITHER = FATE_SURVIVES | FATE_DIES };

/* `known` has a bit for each 32-bit word of `call` that is known. Every path is followed that the
 * other words could choose. */
enum fate filter_fate(const struct sock_filter *code, size_t length,
                      const struct seccomp_data *call, unsigned known);

#endif

/* Reading a signature such as "ssize_t write(int fd, const void *, size_t)". */
#ifndef MONITOR_HOOKS_SIGNATURE_H
#define MONITOR_HOOKS_SIGNATURE_H

#include "monitor/hooks/hook.h"

enum { MAX_ARGUMENTS = MAX_WORDS + MAX_REALS, NAME_BYTES = 256 };

/* Unused bytes are zero, so that two can be compared whole. */
struct signature {
    char name[NAME_BYTES];
    uint8_t count, words;
    uint8_t result_type, result_bytes;
    uint8_t types[MAX_ARGUMENTS], bytes[MAX_ARGUMENTS]; /* reltap_value_type, and width */
};

/* -EINVAL if it cannot be read, and -ENOTSUP if a call could not be passed on safely. */
int signature_parse(const char *text, struct signature *signature);

#endif

/* An endpoint's address, and the bytes that carry it. */
#ifndef TRANSPORTS_ADDRESS_H
#define TRANSPORTS_ADDRESS_H

#include <stdint.h>

enum { ADDRESS_NAME_MAX = 216 };

/* As it travels, up to the end of the name. */
struct address {
    uint32_t magic; /* changes with the wire protocols */
    uint32_t checksum;
    uint64_t id; /* random, so never that of an earlier endpoint */
    char transport[4];
    uint32_t name_length;
    uint64_t dialect; /* endpoints can talk only if theirs are equal */
    char name[ADDRESS_NAME_MAX];
};

int random_word(uint64_t *word);

/* Returns the length. */
int address_write(const struct address *address, void *bytes, uint64_t capacity);

/* Reads an address that the owner of `own` can connect to. */
int address_read(const void *bytes, uint64_t length, const struct address *own,
                 struct address *address);

#endif

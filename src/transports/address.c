#include "transports/address.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "transports/transport.h"

enum { MAGIC = 0x31415452 /* "RTA1" */, FIXED_PART = offsetof(struct address, name) };

_Static_assert(sizeof(struct address) <= RELTAP_ADDRESS_MAX, "the ABI promises this");

int random_word(uint64_t *word)
{
    while (getrandom(word, sizeof *word, 0) < 0)
        if (errno != EINTR)
            return transport_errno("get random bytes");
    return 0;
}

/* FNV-1a. A damaged address must not send a provider to some other host. */
static uint32_t checksum(const struct address *address)
{
    const unsigned char *bytes = (const unsigned char *)address;
    uint32_t sum = 2166136261U;
    for (size_t i = offsetof(struct address, id); i < FIXED_PART + address->name_length; i++)
        sum = (sum ^ bytes[i]) * 16777619U;
    return sum;
}

int address_write(const struct address *address, void *bytes, uint64_t capacity)
{
    uint32_t length = FIXED_PART + address->name_length;
    if (capacity < length)
        return transport_error(-ENOSPC, "the address needs %u bytes, and the buffer has %" PRIu64,
                               length, capacity);
    struct address sealed = *address;
    sealed.magic = MAGIC;
    sealed.checksum = checksum(address);
    memset(bytes, 0, capacity);
    memcpy(bytes, &sealed, length);
    return (int)length;
}

int address_read(const void *bytes, uint64_t length, const struct address *own,
                 struct address *address)
{
    *address = (struct address){0};
    memcpy(address, bytes, smaller(length, sizeof *address));
    if (address->magic != MAGIC)
        return transport_error(-EINVAL, "this is not an address from this version of reltap");
    if (address->name_length > ADDRESS_NAME_MAX || length < FIXED_PART + address->name_length ||
        address->checksum != checksum(address))
        return transport_error(-EINVAL, "the address is damaged or cut short");
    if (memcmp(address->transport, own->transport, sizeof own->transport) != 0)
        return transport_error(-EAFNOSUPPORT, "the address is for %.4s, and this endpoint is %.4s",
                               address->transport, own->transport);
    if (address->dialect != own->dialect)
        return transport_error(-EAFNOSUPPORT,
                               "the address is for another provider or address family");
    return 0;
}

#include "base/intern.h"

#include "base/sys.h"

#include <stdlib.h>
#include <string.h>

/* Entries are only ever pushed, with release order, onto the head that was searched. */
struct entry {
    struct entry *next;
    char text[];
};
static struct entry *buckets[512];

const char *intern(const char *text)
{
    size_t hash = 0, length = 0;
    for (; text[length]; length++)
        hash = hash * 33 + (unsigned char)text[length];
    struct entry **bucket = &buckets[hash % COUNT(buckets)];
    for (;;) {
        struct entry *head = LOAD(*bucket, ACQUIRE);
        for (struct entry *entry = head; entry; entry = entry->next)
            if (!strcmp(entry->text, text))
                return entry->text;
        struct entry *added = malloc(sizeof *added + length + 1);
        if (!added)
            return NULL;
        added->next = head;
        memcpy(added->text, text, length + 1);
        if (__atomic_compare_exchange_n(bucket, &head, added, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
            return added->text;
        free(added);
    }
}

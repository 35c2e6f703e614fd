/* The cache of a library that reltap has never heard of. Like libfabric's, it has one lock, which
 * its hook takes and under which it allocates. It hooks munmap in one of three ways. */
#include "importing/rcache.h"
#include "overwrite.h"

#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

static struct entry {
    char *buffer;
    struct pin pin;
    bool released;
    struct entry *next;
} * entries;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
atomic_int registrations;
void (*after_pinning)(char *buffer);

static int on_munmap(void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    pthread_mutex_lock(&lock);
    if (!entries)
        sched_yield(); /* so that a fork may well find the lock held */
    for (struct entry *entry = entries; entry; entry = entry->next)
        entry->released |= (uintptr_t)entry->buffer < start + length &&
                           start < (uintptr_t)entry->buffer + BUFFER_SIZE;
    pthread_mutex_unlock(&lock);
    return (int)syscall(SYS_munmap, address, length);
}

#if defined(HOOKS_symbol)
int munmap(void *address, size_t length)
{
    return on_munmap(address, length);
}
#elif defined(HOOKS_slots)
static void rewrite(const struct dl_phdr_info *object, const uintptr_t *tags, int table, int size)
{
    const ElfW(Sym) *symbols = (const void *)tags[DT_SYMTAB];
    const ElfW(Rela) *relocations = (const void *)tags[table];
    for (size_t i = 0; i < tags[size] / sizeof *relocations; i++) {
        size_t name = symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        char *slot = (char *)object->dlpi_addr + relocations[i].r_offset;
        if (strcmp((const char *)tags[DT_STRTAB] + name, "munmap") != 0)
            continue;
        mprotect(slot - (uintptr_t)slot % (size_t)getpagesize(), 1, PROT_READ | PROT_WRITE);
        *(void **)slot = (void *)on_munmap;
    }
}

static int rewrite_slots(struct dl_phdr_info *object, size_t size, void *unused)
{
    uintptr_t tags[DT_NUM] = {0};
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        for (const ElfW(Dyn) *tag = (void *)(object->dlpi_addr + at->p_vaddr);
             at->p_type == PT_DYNAMIC && tag->d_tag; tag++)
            if (tag->d_tag < DT_NUM)
                tags[tag->d_tag] = tag->d_un.d_val;
    rewrite(object, tags, DT_JMPREL, DT_PLTRELSZ);
    rewrite(object, tags, DT_RELA, DT_RELASZ);
    return 0;
}
#endif

bool open_rcache(void)
{
#if defined(HOOKS_code)
    overwrite("munmap", (void *)on_munmap);
#elif defined(HOOKS_slots)
    dl_iterate_phdr(rewrite_slots, NULL);
#endif
    return true;
}

void close_rcache(void)
{
}

char read_through_rcache(char *buffer)
{
    pthread_mutex_lock(&lock);
    struct entry **link = &entries, *entry;
    while ((entry = *link) && (entry->released || entry->buffer != buffer)) {
        if (entry->released) {
            *link = entry->next;
            unpin(entry->pin);
            free(entry);
        } else {
            link = &entry->next;
        }
    }
    if (!entry) {
        *link = entry = malloc(sizeof *entry);
        *entry = (struct entry){buffer, pin_byte(buffer)};
        registrations++;
        if (after_pinning)
            after_pinning(buffer);
    }
    char byte = read_pin(entry->pin);
    pthread_mutex_unlock(&lock);
    return byte;
}

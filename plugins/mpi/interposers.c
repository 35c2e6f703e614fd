#include "interposers.h"

#include "base/span.h"
#include "base/sys.h"
#include "base/text.h"
#include "decoder/idioms.h"
#include "import/exports.h"
#include "probe.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__
#define IDIOMS idioms_x86_64
#else
#define IDIOMS idioms_aarch64
#endif

/* A munmap that an interposer may overwrite: libc's, and an allocator's that stands in front of it.
 * An allocator or a sanitizer has no cache, so it is no interposer itself. */
static struct definition {
    const void *munmap; /* NULL if there is no such allocator */
    struct span object;
    hook_fn *_Atomic holder; /* where it led at the last look, or NULL */
} definitions[2], *const libc = definitions, *const allocator = definitions + 1;

/* A place is taken by setting `hook`, is then filled, and is never given back. Its other fields
 * are read only after `since` was found not to be 0. Sequentially consistent. */
static struct interposer {
    hook_fn *_Atomic hook;
    atomic_bool filled;
    _Atomic uint64_t since; /* when it took its place; 0 while it has none */
    struct span object;
    const char *path;
    enum cache cache;
    const struct definition *overwrote; /* NULL if it has slots instead */
} interposers[16];
static _Atomic uint64_t arrivals;

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared */
#define EACH_ACTIVE(each)                                               \
    for (struct interposer *each = interposers;                         \
         each < interposers + COUNT(interposers) && each->hook; each++) \
        if (each->since)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Every load finds the same values. */
static const reltap_events_service *events;
static void (*on_change)(void);
static const void *program_plt_entry; /* for munmap, if that is its address; it is no hook */
static const void *libc_sbrk, *libc_brk;
static struct span libreltap, own_code, loader;

static hook_fn *_Atomic probed; /* where our own slot led in the probe that is under way */
static atomic_uint doubts, doubts_probed;

static struct span object_at(const void *address, const char **path)
{
    reltap_object object = {.size = sizeof object};
    if (!address || events->find_object(address, &object) < 0)
        return (struct span){0};
    if (path)
        *path = object.path;
    return (struct span){(uintptr_t)object.address, (uintptr_t)object.address + object.length};
}

static bool is_definers(const void *address)
{
    return span_holds(&libc->object, address) || span_holds(&allocator->object, address);
}

/* The function in another library that this one jumps to, perhaps by way of a trampoline; or
 * NULL. reltap's own jumps are never at a function's start. */
static hook_fn *diversion_of(const void *function)
{
    enum { MOST_JUMPS = 3 };
    const uint8_t *code = function;
    struct jump jump;
    for (int jumps = 0; jumps < MOST_JUMPS && IDIOMS.decode_jump(code, (uintptr_t)code, &jump);
         jumps++) {
        code = jump.indirect ? *(const uint8_t **)jump.target : (const uint8_t *)jump.target;
        if (is_definers(code) || span_holds(&libreltap, code))
            return NULL;
        if (object_at(code, NULL).end)
            return (hook_fn *)code;
        if (!sys_readable(code)) /* the jump is half written */
            return NULL;
    }
    return NULL;
}

static void fill(struct interposer *place, const struct definition *overwrote)
{
    place->object = object_at((const void *)place->hook, &place->path);
    place->overwrote = overwrote;
    /* Another copy of reltap hears everything by itself. */
    if (place->object.end && !strstr(basename(place->path), "libreltap"))
        place->filled = (place->cache = cache_of_interposer(place->path)) < CACHES;
}

/* One that we do not know by name may be a copy that is linked into a program or a larger library,
 * whose other code makes releases of its own. */
static bool may_share_its_file(const struct interposer *interposer)
{
    return interposer->cache >= KNOWN_CACHES;
}

/* Returns NULL for a hook that is not to be told. */
static struct interposer *learn(hook_fn *hook, const struct definition *overwrote)
{
    for (struct interposer *place = interposers; place < interposers + COUNT(interposers);
         place++) {
        hook_fn *holder = place->hook;
        if (!holder && atomic_compare_exchange_strong(&place->hook, &holder, hook))
            fill(place, overwrote);
        else if (holder != hook)
            continue;
        if (!place->filled)
            return NULL;
        if (!place->since) {
            place->since = ++arrivals;
            accounts.of[place->cache].told = true;
            doubts += place->overwrote && may_share_its_file(place);
            on_change();
        }
        return place;
    }
    return NULL;
}

static void retire(struct interposer *interposer)
{
    interposer->since = 0;
    on_change();
}

/* One that a later interposer has overwritten still counts on its hooks, and now hears nothing. One
 * that has put back what it found has no more use for them. */
static void survey(struct definition *definition)
{
    hook_fn *hook = definition->munmap ? diversion_of(definition->munmap) : NULL;
    if (hook == definition->holder)
        return;
    const struct interposer *holder = hook ? learn(hook, definition) : NULL;
    EACH_ACTIVE (each)
        if (each->overwrote == definition && (!hook || (holder && each->since > holder->since)))
            retire(each);
    definition->holder = hook;
}

void interposers_survey(void)
{
    survey(libc);
    survey(allocator);
}

static void notice_slot(hook_fn *target, bool is_probe)
{
    if (is_definers(target) || span_holds(&libreltap, target) || target == program_plt_entry)
        return;
    /* UCX overwrites the first munmap that it finds, which may be a profiler's. */
    hook_fn *diversion = diversion_of(target);
    target = diversion ? diversion : target;
    if (learn(target, NULL) && is_probe)
        probed = target;
}

bool interposers_notice(const reltap_event *release)
{
    bool is_probe = probe_claims(release);
    if (release->cause == RELTAP_CAUSE_MUNMAP && release->onward)
        notice_slot((hook_fn *)release->onward, is_probe);
    return !is_probe;
}

void interposers_expect_change(bool of_slots)
{
    interposers_survey();
    doubts += of_slots;
    EACH_ACTIVE (each)
        doubts += may_share_its_file(each);
}

bool interposers_need_probe(void)
{
    return doubts != doubts_probed;
}

/* Our slot leads straight to the interposer until reltap has taken it back, and then by an event.
 */
void interposers_probe(void)
{
    unsigned settled = doubts;
    hook_fn *volatile slot = munmap;
    probed = NULL;
    notice_slot(slot, true);
    probe_unmap(slot);
    EACH_ACTIVE (each) {
        if (!each->overwrote && each->hook != probed) {
            retire(each);
        } else if (may_share_its_file(each)) {
            probe_unmap(each->hook);
            probe_other_calls();
        }
    }
    doubts_probed = settled;
}

void interposers_forget(const reltap_event *unload)
{
    EACH_ACTIVE (each)
        if (each->object.start == (uintptr_t)unload->address)
            retire(each);
}

/* Interposers look at only the oldest kinds of advice, and at only the source of a move. */
static bool is_plain(const reltap_event *release)
{
    uint32_t argument = release->argument;
    if (release->cause == RELTAP_CAUSE_MADVISE)
        return argument == MADV_DONTNEED || argument == MADV_FREE || argument == MADV_REMOVE;
    return release->cause != RELTAP_CAUSE_MREMAP || !(argument & MREMAP_FIXED);
}

static bool hears(const struct interposer *interposer, const reltap_event *release)
{
    const struct span *object = &interposer->object;
    const void *onward = release->onward;
    if (onward && onward == libc_sbrk && !diversion_of(onward))
        onward = libc_brk;
    /* A call that a wrapper passes on is judged when it is heard again. */
    if (onward)
        return is_plain(release) &&
               (span_holds(object, onward) || span_holds(object, diversion_of(onward)) ||
                (!is_definers(onward) && probe_heard_again(release)));
    /* An interposer ends by making the call itself. If that is a jump to syscall(), the caller
     * seems to be whoever called the interposer: libc, which never uses that function's slot, or
     * our hook on a call that has been judged already. */
    if (span_holds(&libreltap, release->caller))
        return true;
    bool is_tail_call = release->source == RELTAP_SOURCE_RELOC &&
                        span_holds(&libc->object, release->caller) &&
                        interposer->hook == libc->holder;
    return is_tail_call || (span_holds(object, release->caller) &&
                            (!may_share_its_file(interposer) || probe_allows(release)));
}

static bool needs_its_hooks(const struct interposer *interposer)
{
    return !span_holds(&interposer->object, accounts.of[interposer->cache].external);
}

unsigned interposers_missing(const reltap_event *release)
{
    /* The loader maps an object's segments over a range that it has only just reserved. */
    if (release->cause == RELTAP_CAUSE_MMAP && span_holds(&loader, release->caller))
        return 0;
    unsigned missing = 0;
    EACH_ACTIVE (each)
        if (needs_its_hooks(each) && !hears(each, release))
            missing |= 1U << each->cache;
    for (enum cache cache = 0; missing && cache < KNOWN_CACHES; cache++)
        missing |= (missing >> cache_source(cache) & 1) << cache;
    return missing;
}

/* Each tells its cache first and makes the call afterwards, and none looks at the alignment. The
 * kernel refuses an address that is not a page's, so nothing is unmapped. Open MPI would also drop
 * an entry that begins where the range ends, so that is a byte short too. */
void interposers_tell(void *address, uint64_t length)
{
    EACH_ACTIVE (each) {
        hook_fn *hook = each->hook;
        if (needs_its_hooks(each))
            hook((char *)address + 1, length - 2);
    }
}

void interposers_list(char *names, size_t size)
{
    struct text text = text_in(names, size);
    EACH_ACTIVE (each) {
        text_add(&text, text.length ? ", " : "");
        text_add(&text, basename(each->path));
    }
}

bool interposers_would_patch(const void *address)
{
    return is_definers(address) || span_holds(&own_code, address);
}

static void define(struct definition *definition, const void *function)
{
    definition->munmap = function;
    definition->object = object_at(function, NULL);
}

/* An MPI library with an allocator inside, as MVAPICH2 is, does have a cache. */
bool interposers_set_up(const reltap_events_service *service, void (*changed)(void))
{
    const void *first = export_in("*", "munmap"), *address = export_address("munmap");
    events = service;
    on_change = changed;
    program_plt_entry = address != first ? address : NULL;
    libreltap = object_at((const void *)service->find_object, NULL);
    own_code = object_at(definitions, NULL);
    loader = object_at((const void *)_r_debug.r_brk, NULL);
    libc_sbrk = export_in("libc.so.6", "sbrk");
    libc_brk = export_in("libc.so.6", "brk");
    define(libc, export_in("libc.so.6", "munmap"));
    if (first != libc->munmap && export_of(first, "malloc") && !export_of(first, "PMPI_Init"))
        define(allocator, first);
    return arrivals || !is_definers(first) || diversion_of(first) || diversion_of(libc->munmap);
}

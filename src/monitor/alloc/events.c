/* One event for each call, though allocators call their own functions through their own slots.
 *
 * The C functions set the thread's `allocating` around the call and the callbacks. new cannot, for
 * it may throw past us and its handler may free. So it leaves a note for the malloc that it may
 * call, and reports the block itself only if that one has not. */
#include "monitor/alloc/events.h"

#include "monitor/alloc/allocator.h"
#include "monitor/alloc/delivery.h"
#include "monitor/alloc/extras.h"
#include "monitor/alloc/mark.h"

#include <string.h>

/* Reports a new block, perhaps on behalf of operator new, and leaves the allocator. */
ALWAYS_INLINE void *allocated_inline(struct thread *self, jump_guard *guard, uint16_t cause,
                                     void *block, size_t size, const void *caller)
{
    struct pending_new *new = &self->new;
    if (unlikely(new->caller)) {
        if (size - new->size <= new->slack) {
            cause = RELTAP_CAUSE_NEW;
            size = new->size;
            caller = new->caller;
        }
        new->caller = NULL;
    }
    uint64_t drawn = sample_draw(self, block), sample_bytes = LOAD(samplers.finest, RELAXED);
    if (likely(block) && (!sample_bytes || sample_takes(drawn, sample_bytes, size)))
        report(self, RELTAP_EVENT_ALLOCATE, cause, 0, block, size, caller);
    new->reported = block;
    mark_outside(self, guard);
    return block;
}

NOINLINE static void *allocated(struct thread *self, jump_guard *guard, uint16_t cause, void *block,
                                size_t size, const void *caller)
{
    return allocated_inline(self, guard, cause, block, size, caller);
}

/* Returns NULL if this call is nested in another or in a callback, if it is made for reltap, or if
 * there is no memory for the thread's record. */
ALWAYS_INLINE struct thread *enter(jump_guard *guard)
{
    struct thread *self = thread_self();
    if (unlikely(!self) || is_inside(self))
        return NULL;
    mark_inside(self, guard);
    return self;
}

NOINLINE static void *allocate(uint16_t cause, size_t size, size_t a, size_t b,
                               const reltap_link *link, const void *caller)
{
    jump_guard guard;
    struct thread *self = enter(&guard);
    void *block = allocator_next(link, a, b, 0);
    return self ? allocated(self, &guard, cause, block, size, caller) : block;
}

FLATTEN static void *on_malloc(size_t size, size_t b, size_t c, const reltap_link *link,
                               void *caller)
{
    struct thread *self = this_thread;
    if (unlikely(!self || is_inside(self)))
        return allocate(RELTAP_CAUSE_MALLOC, size, size, 0, link, caller);
    jump_guard guard;
    mark_inside(self, &guard);
    void *block = ((void *(*)(size_t))link_next(link))(size);
    return allocated_inline(self, &guard, RELTAP_CAUSE_MALLOC, block, size, caller);
}

static void *on_calloc(size_t count, size_t size, size_t c, const reltap_link *link, void *caller)
{
    return allocate(RELTAP_CAUSE_CALLOC, count * size, count, size, link, caller);
}

static void *on_memalign(size_t unit, size_t size, size_t c, const reltap_link *link, void *caller)
{
    return allocate(RELTAP_CAUSE_MEMALIGN, size, unit, size, link, caller);
}

static void *on_valloc(size_t size, size_t b, size_t c, const reltap_link *link, void *caller)
{
    return allocate(RELTAP_CAUSE_MEMALIGN, size, size, 0, link, caller);
}

static int on_posix_memalign(void **block, size_t unit, size_t size, const reltap_link *link,
                             void *caller)
{
    jump_guard guard;
    struct thread *self = enter(&guard);
    int error = ((int (*)(void **, size_t, size_t))link_next(link))(block, unit, size);
    if (self)
        allocated(self, &guard, RELTAP_CAUSE_MEMALIGN, error ? NULL : *block, size, caller);
    return error;
}

/* Returns false if the block's free is not ours to report, or has been reported. */
ALWAYS_INLINE bool freeing(struct thread *self, uint16_t cause, void *block, void *caller)
{
    if (unlikely(!block || !self || is_inside(self) || block == self->deleting))
        return false;
    if (is_passed_over(block))
        return true;
    jump_guard guard;
    mark_inside(self, &guard);
    report(self, RELTAP_EVENT_FREE, cause, 0, block, 0, caller);
    mark_outside(self, &guard);
    return true;
}

/* Ends a realloc whose FREE was reported if `old` is set. With a size of 0, NULL means that the
 * block was freed. */
static void *reallocated(struct thread *self, jump_guard *guard, void *old, void *block,
                         size_t size, void *caller)
{
    if (old && !block && size)
        report(self, RELTAP_EVENT_ALLOCATE, RELTAP_CAUSE_REALLOC, RELTAP_FLAG_RESTORED, old, 0,
               caller);
    return allocated(self, guard, RELTAP_CAUSE_REALLOC, block, size, caller);
}

static void *reallocate(void *old, size_t size, size_t b, size_t c, const reltap_link *link,
                        void *caller)
{
    bool freed = freeing(thread_self(), RELTAP_CAUSE_REALLOC, old, caller);
    jump_guard guard;
    struct thread *self = enter(&guard);
    void *block = allocator_next(link, (uintptr_t)old, b, c);
    return self ? reallocated(self, &guard, freed ? old : NULL, block, size, caller) : block;
}

static void *on_realloc(void *old, size_t size, size_t c, const reltap_link *link, void *caller)
{
    return reallocate(old, size, size, c, link, caller);
}

static size_t product(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

static void *on_reallocarray(void *old, size_t count, size_t size, const reltap_link *link,
                             void *caller)
{
    return reallocate(old, product(count, size), count, size, link, caller);
}

/* For the functions that may go on to call another of them. */
NOINLINE static void free_outermost(void *block, size_t b, size_t c, const reltap_link *link,
                                    void *caller, uint16_t cause)
{
    struct thread *self = thread_self();
    if (!freeing(self, cause, block, caller)) {
        allocator_next(link, (uintptr_t)block, b, c);
        return;
    }
    const void *outer = self->deleting;
    jump_guard guard;
    jump_guard_push(&guard, mark_abandon, self);
    self->deleting = block;
    allocator_next(link, (uintptr_t)block, b, c);
    self->deleting = outer;
    jump_guard_pop(&guard, false);
}

/* A sized delete calls delete, which calls free. The inner two pass on with no frame. */
static inline void free_once(uint16_t cause, void *block, size_t b, size_t c,
                             const reltap_link *link, void *caller)
{
    const struct thread *self = this_thread;
    if (self && block == self->deleting)
        allocator_next(link, (uintptr_t)block, b, c);
    else
        free_outermost(block, b, c, link, caller, cause);
}

/* link->data is NULL if the call ends in libc, whose free calls no other. */
FLATTEN NOINLINE static void free_heard(void *block, size_t b, size_t c, const reltap_link *link,
                                        void *caller)
{
    struct thread *self = this_thread;
    if (!self || link_data(link) || block == self->deleting)
        return free_once(RELTAP_CAUSE_FREE, block, b, c, link, caller);
    freeing(self, RELTAP_CAUSE_FREE, block, caller);
    ((void (*)(void *))link_next(link))(block);
}

static void on_free(void *block, size_t b, size_t c, const reltap_link *link, void *caller)
{
    if (is_passed_over(block) && !link_data(link))
        ((void (*)(void *))link_next(link))(block);
    else
        free_heard(block, b, c, link, caller);
}

static void *bind_unless_libc(const struct hook *hook, void *original)
{
    const struct object *object = objects_at(original);
    return object && object->is_libc ? NULL : original;
}

static void on_free_sized(void *block, size_t b, size_t c, const reltap_link *link, void *caller)
{
    free_once(RELTAP_CAUSE_FREE, block, b, c, link, caller);
}

static void on_delete(void *block, size_t b, size_t c, const reltap_link *link, void *caller)
{
    free_once(RELTAP_CAUSE_DELETE, block, b, c, link, caller);
}

/* `slack` is how much more than `size` the operator may ask of malloc. */
static void *make(size_t size, size_t slack, size_t a, size_t b, size_t c, const reltap_link *link,
                  void *caller)
{
    struct thread *self = thread_self();
    if (!self || is_inside(self))
        return allocator_next(link, a, b, c);
    if (!self->new.caller || self->new.size != size) /* new[] calls new */
        self->new = (struct pending_new){.caller = caller, .size = size, .slack = slack};
    caller = (void *)self->new.caller;
    void *block = allocator_next(link, a, b, c);
    self->new.caller = NULL;
    if (block == self->new.reported)
        return block;
    jump_guard guard;
    mark_inside(self, &guard);
    return allocated(self, &guard, RELTAP_CAUSE_NEW, block, size, caller);
}

static void *on_new(size_t size, size_t b, size_t c, const reltap_link *link, void *caller)
{
    return make(size, !size, size, b, c, link, caller);
}

static void *on_new_aligned(size_t size, size_t unit, size_t c, const reltap_link *link,
                            void *caller)
{
    return make(size, unit, size, unit, c, link, caller);
}

/* The argument for a letter of an extra's parameters. */
static long argument(const struct extra *extra, const long *arguments, char letter, long otherwise)
{
    const char *at = strchr(extra->parameters, letter);
    return at ? arguments[at - extra->parameters] : otherwise;
}

static uint16_t cause_of(const struct extra *extra)
{
    return strchr(extra->parameters, 'a')   ? RELTAP_CAUSE_MEMALIGN
           : strchr(extra->parameters, 'n') ? RELTAP_CAUSE_CALLOC
                                            : RELTAP_CAUSE_MALLOC;
}

/* If it throws, the old block's FREE has been reported and stays noted, so it is not repeated. */
static void *remake(void *old, size_t size, const long *a, const reltap_link *link, void *caller)
{
    struct thread *self = thread_self();
    bool freed = freeing(self, RELTAP_CAUSE_REALLOC, old, caller);
    if (freed)
        self->deleting = old;
    void *block = make(size, 0, (size_t)a[0], (size_t)a[1], (size_t)a[2], link, caller);
    if (freed)
        self->deleting = NULL;
    return block;
}

static bool on_extra(long a[7], const reltap_link *link, void *caller)
{
    const struct extra *extra = link_data(link);
    size_t size = product((size_t)argument(extra, a, 'n', 1), (size_t)argument(extra, a, 's', 0));
    void *old = (void *)argument(extra, a, 'b', 0), **place = old;
    bool in_place = extra->manner == EXTRA_IN_PLACE || extra->manner == EXTRA_GIVES_SIZE;
    if (extra->manner == EXTRA_THROWS) {
        a[0] = (long)remake(old, size, a, link, caller);
        return true;
    }
    if (extra->manner == EXTRA_BY_POINTER)
        old = place ? *place : NULL;
    bool freed = !in_place && freeing(thread_self(), RELTAP_CAUSE_REALLOC, old, caller);
    jump_guard guard;
    struct thread *self = argument(extra, a, 'r', 0) ? NULL : enter(&guard);
    if (!self)
        return false;
    a[0] = ((long (*)(long, long, long, long, long, long))link_next(link))(a[0], a[1], a[2], a[3],
                                                                           a[4], a[5]);
    void *block = (void *)a[0];
    if (extra->manner == EXTRA_GIVES_SIZE)
        block = (size_t)a[0] >= size ? old : NULL;
    else if (extra->manner == EXTRA_BY_POINTER)
        block = (int)a[0] || !place ? NULL : *place;
    else if (extra->manner == EXTRA_STRING && block)
        size = strlen(block) + 1;
    if (in_place && block)
        report(self, RELTAP_EVENT_FREE, RELTAP_CAUSE_REALLOC, 0, old, 0, caller);
    if (strchr(extra->parameters, 'b'))
        reallocated(self, &guard, freed && extra->manner != EXTRA_OR_FREES ? old : NULL, block,
                    size, caller);
    else
        allocated(self, &guard, cause_of(extra), block, size, caller);
    return true;
}

/* A program that replaces new calls it, and delete, with no slot between, and may free what a
 * library made with new, or the reverse. So only the calls of malloc and free beneath them come in
 * pairs. */
static bool is_heard_in_pairs(const void *original)
{
    const struct object *program = objects_first(), *object = objects_at(original);
    return (object != program && !allocator_is_cxx_runtime(object)) ||
           !allocator_defines(program, "_Znwm") || allocator_defines(program, "malloc");
}

bool allocation_events_need_update(const struct object *object)
{
    return samplers.any && object != objects_first() && !allocator_is_cxx_runtime(object) &&
           allocator_defines(object, "_Znwm");
}

/* The C++ runtime's operators only pass to malloc and free, where samplers hear them as well. */
static bool needs_operators(void)
{
    const struct object *object = objects_first();
    while (object && !allocation_events_need_update(object))
        object = object->next;
    return !samplers.finest || object;
}

uint32_t allocation_map_flags(void)
{
    const struct thread *self = this_thread;
    bool inside = self && (self->allocating || self->new.caller || self->deleting);
    return inside && listeners_to(RELTAP_EVENT_ALLOCATE) ? RELTAP_FLAG_FOR_HEAP : 0;
}

const char *allocation_events_shortfall(void)
{
    return objects_first() && allocator_of_process() == objects_first()
               ? "the allocator is linked into the program, so the program's own calls of it "
                 "raise no allocation events"
               : NULL;
}

int allocation_events_set(void)
{
    static struct allocator_hooks hooks = {
        .by_kind = {[KIND_MALLOC] = (reltap_function)on_malloc,
                    [KIND_CALLOC] = (reltap_function)on_calloc,
                    [KIND_REALLOC] = (reltap_function)on_realloc,
                    [KIND_REALLOCARRAY] = (reltap_function)on_reallocarray,
                    [KIND_MEMALIGN] = (reltap_function)on_memalign,
                    [KIND_POSIX_MEMALIGN] = (reltap_function)on_posix_memalign,
                    [KIND_VALLOC] = (reltap_function)on_valloc,
                    [KIND_FREE] = (reltap_function)on_free,
                    [KIND_FREE_SIZED] = (reltap_function)on_free_sized},
        .priority = PRIORITY_FIRST,
        .bind = bind_unless_libc,
        .suits_operator = is_heard_in_pairs,
    };
    uint64_t set = listeners_to(RELTAP_EVENT_ALLOCATE) | listeners_to(RELTAP_EVENT_FREE);
    samplers_set(set);
    bool operators = needs_operators();
    hooks.by_kind[KIND_NEW] = operators ? (reltap_function)on_new : NULL;
    hooks.by_kind[KIND_NEW_ALIGNED] = operators ? (reltap_function)on_new_aligned : NULL;
    hooks.by_kind[KIND_DELETE] = hooks.by_kind[KIND_DELETE_SIZED] =
        operators ? (reltap_function)on_delete : NULL;
    int result = allocator_hooks_set(&hooks, set);
    return result ? result : extras_hook(on_extra, set);
}

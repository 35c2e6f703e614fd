#include "audit/attach/moment.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"

enum place {
    IN_PROGRAM, /* or in any library not named here, or in generated code */
    IN_LIBC,
    IN_LOADER,
    IN_ALLOCATOR,
    IN_DELICATE, /* reltap, or what may be a linked-in allocator: fine while the thread sleeps */
    IN_SIGNAL_RETURN
};

/* An address that is `returned_to` may lie just past the function that made the call. */
static enum place place_of(const struct target *target, uint64_t address, bool returned_to)
{
    if (address - target->sigreturn <= attach_cpu.sigreturn_size)
        return IN_SIGNAL_RETURN;
    const struct object *object = loaded_object_at(&target->loaded, address);
    if (!object)
        return IN_PROGRAM;
    const struct image *image = &object->image;
    if (object == target->loader)
        return IN_LOADER;
    if (dynamic_is_libc(image) || dynamic_is_named(image, "libpthread.so.0") ||
        dynamic_is_named(image, "libdl.so.2") || object_is_vdso(object))
        return IN_LIBC;
    if (object == target->allocator && !target->linked_in.image)
        return IN_ALLOCATOR;
    if (object == target->allocator)
        return allocator_code_holds(&target->linked_in, address - object->bias - returned_to)
                   ? IN_DELICATE
                   : IN_PROGRAM;
    return dynamic_is_named(image, "libreltap*") ? IN_DELICATE : IN_PROGRAM;
}

/* The functions of libc that take none of its locks, and in which a program may spend nearly all
 * its time without sleeping. */
static bool is_harmless_function(const struct target *target, uint64_t address)
{
    static const char *const names[] = {
        "read",        "write",         "pread",        "pwrite",  "readv",
        "writev",      "poll",          "epoll_wait",   "select",  "syscall",
        "sched_yield", "clock_gettime", "gettimeofday", "getppid", "pthread_mutex_lock"};
    const struct object *object = loaded_object_at(&target->loaded, address);
    uint64_t start;
    const char *name = object ? function_at(&object->image, address - object->bias, &start) : NULL;
    for (size_t i = 0; name && i < COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

/* memcpy and its kin have no names where they run, but libc's own slots say where that is. */
static bool is_string_function(struct target *target, uint64_t address)
{
    enum { LONGEST = 4096 };
    EACH (slot, target->libc->image.slots)
        if (slot->type == SLOT_IFUNC &&
            address - process_word(&target->process, target->libc->bias + slot->offset) < LONGEST)
            return true;
    return false;
}

/* This is how libc waits for one of its locks, and it may be holding another. */
static bool waits_for_lock(const struct blocking_call *call)
{
    enum { CONTENDED = 2 };
    return call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
           (uint32_t)call->arguments[2] == CONTENDED;
}

/* `depth` frames of libc's lie above the program's. libc never sleeps while it holds a lock that
 * loading needs, unless it is to wait for another lock. */
static bool libc_is_idle(struct target *target, const struct thread *thread,
                         const struct call_stack *stack, size_t depth)
{
    if (thread->interruption != CALL_UNTOUCHED && !waits_for_lock(&thread->call))
        return true;
    return depth < stack->depth && (is_harmless_function(target, stack->places[depth - 1]) ||
                                    (depth == 1 && is_string_function(target, stack->places[0])));
}

/* A thread begins with two frames of libc's, and the main thread with _start below those. */
static bool is_thread_start(const struct call_stack *stack, size_t frame, bool main_stack)
{
    return stack->depth - frame <= 2U + main_stack;
}

static const char *stack_hazard(struct target *target, const struct thread *thread,
                                const struct call_stack *stack, bool main_stack)
{
    if (!stack->depth)
        return "in code that cannot be unwound";
    size_t in_libc = 0;
    bool called_back = false;
    for (size_t frame = 0; frame < stack->depth; frame++) {
        enum place place = place_of(target, stack->places[frame], frame > 0);
        if (place == IN_SIGNAL_RETURN)
            return "in a signal handler";
        if (place == IN_LOADER)
            return "inside the loader";
        if (place == IN_ALLOCATOR ||
            (place == IN_DELICATE && thread->interruption == CALL_UNTOUCHED))
            return "inside the allocator or a hook";
        if (place == IN_LIBC && frame == in_libc)
            in_libc++;
        else if (place == IN_LIBC && !is_thread_start(stack, frame, main_stack))
            called_back = true;
    }
    if (called_back)
        return "in a function that libc called";
    return in_libc && !libc_is_idle(target, thread, stack, in_libc) ? "inside libc" : NULL;
}

/* A coroutine's stack or a signal stack has no guard below it. glibc puts a thread's own stack in
 * one mapping with its thread pointer, which lies at the top. */
static bool has_room(const struct thread *thread, const struct mapping *mapping, bool main_stack)
{
    enum { NEEDED = 64 << 10 };
    uint64_t stack = cpu_stack(&thread->general);
    uint64_t top = cpu_thread_pointer(thread->id, &thread->general);
    if (main_stack)
        return tracee_write(thread->id, stack - NEEDED, "", 1);
    return mapping && stack - mapping->start >= NEEDED && stack < top && top < mapping->end;
}

const char *moment_hazard(struct target *target, struct unwinder *unwinder,
                          const struct thread *thread)
{
    const struct mapping *mapping =
        process_mapping_at(&target->process, cpu_stack(&thread->general));
    bool main_stack = mapping && !strcmp(mapping->path, "[stack]");
    struct call_stack stack;
    unwind(unwinder, &thread->general, &stack);
    const char *hazard = stack_hazard(target, thread, &stack, main_stack);
    if (hazard)
        return hazard;
    if (target_loader_is_held_by(target, thread_read_status(thread->id).inner_id))
        return "inside the loader";
    return has_room(thread, mapping, main_stack) ? NULL : "on a stack that is small or not its own";
}

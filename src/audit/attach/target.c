#include "audit/attach/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "attach/protocol.h"
#include "audit/attach/seccomp.h"
#include "audit/elf/dynamic.h"
#include "audit/elf/symbols.h"

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

static char *thread_obstacle(pid_t id)
{
    struct thread_status status = thread_read_status(id);
    if (status.tracer)
        return format_string("process %d is tracing it, and a process can have only one tracer; "
                             "detach that debugger first",
                             status.tracer);
    if (status.state == 'T')
        return copy_string("it is stopped; continue it first, with 'kill -CONT'");
    return NULL;
}

static char *threads_obstacle(pid_t pid)
{
    char *obstacle = NULL;
    pid_list threads = process_threads(pid);
    EACH (id, threads)
        obstacle = obstacle ? obstacle : thread_obstacle(*id);
    free(threads.items);
    return obstacle ? obstacle : seccomp_check_process(pid);
}

static uint64_t find_sigreturn(const struct object *object)
{
    EACH (segment, object->image.segments) {
        const uint8_t *code = image_bytes(&object->image, segment->p_vaddr, segment->p_filesz);
        if (!code || segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        const uint8_t *found =
            memmem(code, segment->p_filesz, attach_cpu.sigreturn, attach_cpu.sigreturn_size);
        if (found)
            return object->bias + segment->p_vaddr + (uint64_t)(found - code);
    }
    return 0;
}

static void note_object(struct target *target, const struct object *object)
{
    const struct image *image = &object->image;
    if (dynamic_is_named(image, "libc.so.6"))
        target->libc = object;
    else if (dynamic_is_libc(image))
        target->loader = object;
    if (!target->allocator && symbol_named(image, "malloc"))
        target->allocator = object;
    if (!target->sigreturn && (object == target->libc || object_is_vdso(object)))
        target->sigreturn = find_sigreturn(object);
    if (!target->mailbox && strstr(object->loaded_as, AGENT_FILE))
        target->mailbox = object_symbol(object, NAME_OF(AGENT_MAILBOX));
}

static char *find_parts(struct target *target)
{
    const struct image *program = &target->loaded.objects.items[0].image;
    if (program->cpu && image_is_static(program))
        return copy_string("it is statically linked, so nothing can be loaded into it; link it "
                           "dynamically");
    EACH (object, target->loaded.objects)
        if (!object->space && object->image.cpu)
            note_object(target, object);
    const Elf64_Sym *state =
        target->loader ? symbol_named(&target->loader->image, "_rtld_global") : NULL;
    if (!target->libc || !state || !target->sigreturn ||
        target->libc->image.cpu->machine != attach_cpu.machine)
        return copy_string("it does not use this processor's glibc, which reltap needs");
    if (target->allocator == target->loaded.objects.items)
        allocator_code_find(&target->linked_in, program);
    target->loader_state = target->loader->bias + state->st_value;
    target->loader_state_size = state->st_size;
    return NULL;
}

static char *open_once(struct target *target, pid_t pid)
{
    *target = (struct target){0};
    char *obstacle = process_open(&target->process, pid);
    if (obstacle || (obstacle = threads_obstacle(pid)))
        return obstacle;
    const char *problem = loaded_read(&target->loaded, &target->process);
    return problem ? copy_string(problem) : find_parts(target);
}

/* A process that has only just started has no libc yet, and a list of objects that changes while
 * it is read may lack the agent. */
char *target_open(struct target *target, pid_t pid)
{
    enum { TRIES = 50, PAUSE_MICROSECONDS = 10000 };
    for (int tries = 1;; tries++) {
        char *obstacle = open_once(target, pid);
        if (tries == TRIES || !target->loaded.unsettled || (!obstacle && target->mailbox))
            return obstacle;
        free(obstacle);
        target_close(target);
        usleep(obstacle ? PAUSE_MICROSECONDS : 0);
    }
}

void target_close(struct target *target)
{
    free(target->linked_in.functions.items);
    loaded_free(&target->loaded);
    process_close(&target->process);
}

char *target_lacks(const struct target *target, const char *path)
{
    if (access(path, R_OK) != 0)
        return format_string("%s: %s", path, strerror(errno));
    char *inside = format_string("%s/root%s", target->process.folder, path);
    bool lacks = access(inside, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
    free(inside);
    return lacks ? format_string("its mount namespace or chroot lacks %s; mount or install reltap "
                                 "there under the same path",
                                 path)
                 : NULL;
}

/* The locks' places are private, but each holds the id of its owner. */
bool target_loader_is_held_by(struct target *target, pid_t inner_id)
{
    size_t count = target->loader_state_size / sizeof(pid_t);
    pid_t *words = allocate(count, sizeof *words);
    bool held = !process_read(&target->process, target->loader_state, words, count * sizeof *words);
    /* A held recursive mutex begins with its lock word, its depth and its owner. */
    for (size_t i = 2; i < count; i += 2)
        held |=
            words[i] == inner_id && words[i - 1] > 0 && (words[i - 2] == 1 || words[i - 2] == 2);
    free(words);
    return held;
}

/* libc reaches such a variable through a slot, which holds its distance from the thread pointer.
 * Any one of those slots tells where libc's whole block is. */
uint64_t target_thread_local(struct target *target, const char *name, uint64_t thread_pointer)
{
    const struct image *image = &target->libc->image;
    const Elf64_Sym *symbol = symbol_named(image, name);
    uint64_t size = dynamic_value(image, DT_RELASZ);
    const Elf64_Rela *table =
        image_table(image, dynamic_value(image, DT_RELA) - image->dynamic_bias, size, ELF_T_RELA);
    for (size_t i = 0; symbol && table && i < size / sizeof *table; i++) {
        if (table[i].r_info != ELF64_R_INFO(0, attach_cpu.tls_offset_relocation))
            continue;
        uint64_t distance = process_word(&target->process, target->libc->bias + table[i].r_offset);
        return thread_pointer + distance - (uint64_t)table[i].r_addend + symbol->st_value;
    }
    return 0;
}

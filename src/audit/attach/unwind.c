#include "audit/attach/unwind.h"

#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

struct unwinder {
    Dwfl *modules;
    struct target *target;
    const registers *from;
};

static bool has_compressed_section(Elf *elf)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && (header->sh_flags & SHF_COMPRESSED || !strncmp(name, ".zdebug", 7)))
            return true;
    }
    return false;
}

/* For code with no .eh_frame, libdw would unpack every compressed debug section while the thread
 * stands still, and write into our read-only bytes. So it is not shown such a file's sections. */
static int give_image(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                      char **file, Elf **elf)
{
    const struct image *image = *data;
    size_t size = has_compressed_section(image->elf) ? image->header->e_shoff : image->size;
    *elf = elf_memory((char *)image->bytes, size < image->size ? size : image->size);
    return -1;
}

static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                         const char *file, const char *link, GElf_Word sum, char **found)
{
    return -1;
}

/* libdw wants threads to choose from. Ours is whichever `from` belongs to. */
static pid_t only_thread(Dwfl *modules, void *unwinder, void **thread_data)
{
    bool first = !*thread_data;
    *thread_data = unwinder;
    return first;
}

static bool read_word(Dwfl *modules, Dwarf_Addr address, Dwarf_Word *word, void *data)
{
    struct unwinder *unwinder = data;
    bool read = process_read(&unwinder->target->process, address, word, sizeof *word);
    *word &= attach_cpu.address_bits;
    return read;
}

static bool give_registers(Dwfl_Thread *thread, void *data)
{
    const struct unwinder *unwinder = data;
    uint64_t values[DWARF_REGISTERS_MAX];
    unsigned count = cpu_dwarf_registers(unwinder->from, values);
    bool given = dwfl_thread_state_registers(thread, 0, count, values);
    dwfl_thread_state_register_pc(thread, cpu_pc(unwinder->from));
    return given;
}

static void report_object(Dwfl *modules, const struct object *object)
{
    const Elf64_Phdr *first = image_segment(&object->image, PT_LOAD), *last = first;
    if (!first || object->repeated)
        return;
    EACH (segment, object->image.segments)
        last = segment->p_type == PT_LOAD ? segment : last;
    Dwfl_Module *module =
        dwfl_report_module(modules, object->path, object->bias + (first->p_vaddr & -first->p_align),
                           object->bias + last->p_vaddr + last->p_memsz);
    void **data = NULL;
    if (module && dwfl_module_info(module, &data, NULL, NULL, NULL, NULL, NULL, NULL))
        *data = (void *)&object->image;
}

struct unwinder *unwinder_open(struct target *target)
{
    static const Dwfl_Callbacks files = {.find_elf = give_image, .find_debuginfo = no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = only_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = give_registers};
    struct unwinder *unwinder = allocate(1, sizeof *unwinder);
    *unwinder = (struct unwinder){.modules = dwfl_begin(&files), .target = target};
    if (!unwinder->modules)
        return unwinder;
    EACH (object, target->loaded.objects)
        report_object(unwinder->modules, object);
    dwfl_report_end(unwinder->modules, NULL, NULL);
    dwfl_attach_state(unwinder->modules, target->libc->image.elf, 1, &threads, unwinder);
    return unwinder;
}

void unwinder_close(struct unwinder *unwinder)
{
    dwfl_end(unwinder->modules);
    free(unwinder);
}

static int add_frame(Dwfl_Frame *frame, void *data)
{
    struct call_stack *stack = data;
    if (!dwfl_frame_pc(frame, &stack->places[stack->depth], NULL))
        return DWARF_CB_ABORT;
    return ++stack->depth < FRAMES_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

void unwind(struct unwinder *unwinder, const registers *from, struct call_stack *stack)
{
    stack->depth = 0;
    unwinder->from = from;
    if (unwinder->modules)
        dwfl_getthread_frames(unwinder->modules, 1, add_frame, stack);
}

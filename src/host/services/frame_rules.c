/* libunwind is made to step a frame that does not exist. Its registers hold markers, and loading
 * from near a marker gives a new marker. What comes out so tells how it was computed. */
#include "host/services/frame_rules.h"

#include "base/error.h"
#include "base/sys.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>

__attribute__((no_sanitize("address", "thread"))) struct frame_rule
frame_rule_of_signal(uintptr_t address)
{
#if defined(__aarch64__)
    /* The kernel's code is "mov x8, #139; svc #0", and its frame a siginfo and a ucontext. */
    enum { SAVED = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext) };
    const uint32_t *code = (const uint32_t *)(address + 1);
    if ((address + 1) % sizeof *code == 0 && sys_readable(code) && code[0] == 0xd2801168 &&
        sys_readable(code + 1) && code[1] == 0xd4000001)
        return (struct frame_rule){.sp_offset = SAVED + offsetof(mcontext_t, sp),
                                   .pc_offset = SAVED + offsetof(mcontext_t, pc),
                                   .fp_offset = SAVED + offsetof(mcontext_t, regs[29]),
                                   .sp_from = RULE_SP | RULE_LOAD,
                                   .pc_from = RULE_SP | RULE_LOAD,
                                   .fp_from = RULE_SP | RULE_LOAD,
                                   .shape = SHAPE_SIGNAL};
#endif
    return (struct frame_rule){0};
}

#if HAVE_LIBUNWIND
#include "host/services/signing_notes.h"
#include "patcher/lock.h"

#include <dlfcn.h>
#include <elf.h>
#include <libunwind.h>
#include <reltap/hooks.h>
#include <string.h>

#if defined(__x86_64__)
enum { REGISTER_FP = UNW_X86_64_RBP, REGISTER_SP = UNW_X86_64_RSP, REGISTER_PC = UNW_X86_64_RIP };
#elif defined(__aarch64__)
enum { REGISTER_FP = UNW_AARCH64_X29, REGISTER_SP = UNW_AARCH64_SP, REGISTER_PC = UNW_AARCH64_PC };
#else
#error "add this CPU's register numbers"
#endif

#define QUOTED(name) #name
#define NAME(macro) QUOTED(macro)
#define LIBRARY "libunwind-" NAME(UNW_TARGET) ".so.8"

static struct libunwind {
    __typeof__(unw_create_addr_space) *create_addr_space;
    __typeof__(unw_init_remote) *init_remote;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_reg;
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
    unw_addr_space_t space;
} * libunwind;

/* A marker's number is in the top bits of a word that is no address, above an offset. */
enum { MARK_SP, MARK_FP, MARK_OTHER, FIRST_LOADED, MAX_MARKS = 48, MARK_SHIFT = 48 };
#define FIRST_MARK UINT64_C(0x4000800000000000)

struct trial {
    unw_word_t pc;
    unsigned marks;
    unw_word_t loaded_from[MAX_MARKS];
    uintptr_t readable_page;
    struct instructions instructions; /* of the function, where they may have signing notes */
};

static unw_word_t mark(unsigned number)
{
    return FIRST_MARK + ((uint64_t)number << MARK_SHIFT);
}

/* MAX_MARKS or more for a word that is near no marker. */
static unsigned mark_near(unw_word_t word)
{
    return (unsigned)((word >> MARK_SHIFT) - (FIRST_MARK >> MARK_SHIFT));
}

/* An object may have been unloaded unheard, so real memory is tested first. */
__attribute__((no_sanitize("address", "thread"))) static bool
read_memory(struct trial *trial, uintptr_t address, void *copy, size_t length)
{
    for (size_t i = 0; i < length; i++, address++) {
        if (page_down(address) != trial->readable_page && !sys_readable((void *)address))
            return false;
        trial->readable_page = page_down(address);
        ((char *)copy)[i] = *(volatile char *)address;
    }
    return true;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    struct trial *trial = argument;
    if (write)
        return -UNW_EINVAL;
    if (mark_near(address) >= MAX_MARKS) {
        if (!read_memory(trial, address, value, sizeof *value))
            return -UNW_EINVAL;
        signing_notes_hide(trial->instructions, address, (uint8_t *)value, sizeof *value);
        return 0;
    }
    unsigned number = FIRST_LOADED;
    while (number < trial->marks && trial->loaded_from[number] != address)
        number++;
    if (number == MAX_MARKS)
        return -UNW_ENOMEM;
    trial->marks += number == trial->marks;
    trial->loaded_from[number] = address;
    *value = mark(number);
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    const struct trial *trial = argument;
    *value = number == REGISTER_PC   ? trial->pc
             : number == REGISTER_SP ? mark(MARK_SP)
             : number == REGISTER_FP ? mark(MARK_FP)
                                     : mark(MARK_OTHER);
    return write ? -UNW_EREADONLYREG : 0;
}

/* The address of an object's .eh_frame_hdr, or 0. */
static uintptr_t find_table(struct trial *trial, const reltap_object *object)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uintptr_t start = (uintptr_t)object->address;
    if (!read_memory(trial, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (read_memory(trial, start + header.e_phoff + i * sizeof segment, &segment,
                        sizeof segment) &&
            segment.p_type == PT_GNU_EH_FRAME)
            return object->bias + segment.p_vaddr;
    return 0;
}

static int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    /* Version 1, and the encodings that every linker uses: 32 bits each, and a sorted table. */
    static const uint8_t USUAL[] = {1, 0x1b, 0x03, 0x3b};
    struct {
        uint8_t encodings[sizeof USUAL];
        uint32_t frames, entries;
    } header;
    reltap_object object = {.size = sizeof object};
    uintptr_t table = reltap_find_object((void *)pc, &object) ? 0 : find_table(argument, &object);
    if (!table || !read_memory(argument, table, &header, sizeof header) ||
        memcmp(header.encodings, USUAL, sizeof USUAL) != 0)
        return -UNW_ENOINFO;
    unw_dyn_info_t found = {.start_ip = (uintptr_t)object.address,
                            .end_ip = (uintptr_t)object.address + object.length,
                            .format = UNW_INFO_FORMAT_REMOTE_TABLE};
    found.u.rti.segbase = table;
    found.u.rti.table_data = table + sizeof header;
    found.u.rti.table_len = header.entries;
    int status = libunwind->search_table(space, pc, &found, info, need_unwind_info, argument);
#if defined(__aarch64__)
    /* libunwind's record starts with the extents of the shared instructions and the function's. */
    if (status == 0 && need_unwind_info && info->unwind_info)
        ((struct trial *)argument)->instructions = ((struct instructions *)info->unwind_info)[1];
#endif
    return status;
}

static void put_nothing(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
}

static int no_dynamic_code(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    return -UNW_ENOINFO;
}

/* Turns what libunwind computed into a rule_base and an offset. `sp` is the caller's, or 0. */
static uint8_t explain(const struct trial *trial, unw_word_t value, unw_word_t sp, int32_t *offset)
{
    unsigned number = mark_near(value), load = 0;
    if (number >= FIRST_LOADED && number < trial->marks && value == mark(number)) {
        load = RULE_LOAD;
        value = trial->loaded_from[number];
        number = mark_near(value);
    }
    unsigned base = number == MARK_SP               ? RULE_SP
                    : number == MARK_FP             ? RULE_FP
                    : sp && number == mark_near(sp) ? RULE_CALLER_SP
                                                    : RULE_NONE;
    int64_t distance = (int64_t)(value - (base == RULE_CALLER_SP ? sp : mark(number)));
    *offset = (int32_t)distance;
    return base && *offset == distance ? (uint8_t)(base | load) : RULE_NONE;
}

static bool is_in_frame(const struct frame_rule *rule, uint8_t from, int32_t offset)
{
    return from == (rule->sp_from | RULE_LOAD) && offset >= 0 && offset % 8 == 0 &&
           offset <= rule->sp_offset - 8;
}

static uint8_t shape_of(const struct frame_rule *rule)
{
    if (rule->sp_from & RULE_LOAD)
        return rule->sp_from == (RULE_SP | RULE_LOAD) ? SHAPE_SIGNAL : SHAPE_OTHER;
    bool same_fp = rule->fp_from == RULE_FP && !rule->fp_offset;
    if (rule->sp_offset % 8 || !is_in_frame(rule, rule->pc_from, rule->pc_offset) ||
        !(same_fp || is_in_frame(rule, rule->fp_from, rule->fp_offset)))
        return SHAPE_OTHER;
    return rule->sp_from == RULE_SP ? SHAPE_BY_SP : SHAPE_BY_FP;
}

struct frame_rule frame_rule_at(uintptr_t address)
{
    /* Static, for a cursor can be larger than a signal stack. */
    static unw_cursor_t cursor;
    static struct trial trial;
    trial = (struct trial){.pc = address, .marks = FIRST_LOADED, .readable_page = 1};
    struct frame_rule rule = {0};
    unw_word_t sp, pc, fp;
    if (libunwind->init_remote(&cursor, libunwind->space, &trial) ||
        libunwind->step(&cursor) <= 0 || libunwind->get_reg(&cursor, UNW_REG_SP, &sp) ||
        libunwind->get_reg(&cursor, UNW_REG_IP, &pc))
        return rule;
    if ((rule.sp_from = explain(&trial, sp, 0, &rule.sp_offset)))
        rule.pc_from = explain(&trial, pc, sp, &rule.pc_offset);
    if (!libunwind->get_reg(&cursor, REGISTER_FP, &fp))
        rule.fp_from = explain(&trial, fp, sp, &rule.fp_offset);
    rule.shape = shape_of(&rule);
    return rule;
}

static int refuse_pipe(int descriptors[2], int flags, const reltap_link *link)
{
    errno = EMFILE;
    return -1;
}

/* libunwind opens its pipe as it starts, on the lowest free descriptors, though nothing here needs
 * it. If that fails it tries again when someone does. */
static int start(reltap_session *session, struct libunwind *library)
{
    unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                 .put_unwind_info = put_nothing,
                                 .get_dyn_info_list_addr = no_dynamic_code,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    reltap_hook_options options = {.size = sizeof options,
                                   .symbol = "pipe2",
                                   .function = (reltap_function)refuse_pipe,
                                   .words = 2,
                                   .flags = RELTAP_HOOK_OPTIONAL,
                                   .callers = "libunwind-*"};
    reltap_hook *hook;
    int status = reltap_add_hook(session, &options, &hook);
    if (status < 0)
        return status;
    unw_cursor_t cursor;
    if ((library->space = library->create_addr_space(&accessors, 0)))
        library->init_remote(&cursor, library->space, &(struct trial){0});
    reltap_remove_hook(hook);
    return library->space ? 0 : fail_with(ENOMEM, "no memory for libunwind");
}

int frame_rules_load(reltap_session *session)
{
    if (LOAD(libunwind, ACQUIRE))
        return 0;
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return fail(ENOTSUP, "call stacks need libunwind (Debian's libunwind8): %s", dlerror());
    struct libunwind found = {
        .create_addr_space = dlsym(handle, NAME(unw_create_addr_space)),
        .init_remote = dlsym(handle, NAME(unw_init_remote)),
        .step = dlsym(handle, NAME(unw_step)),
        .get_reg = dlsym(handle, NAME(unw_get_reg)),
        .search_table = dlsym(handle, NAME(UNW_OBJ(dwarf_search_unwind_table))),
    };
    if (!found.create_addr_space || !found.init_remote || !found.step || !found.get_reg ||
        !found.search_table)
        return fail_with(ENOTSUP, LIBRARY " lacks a function that call stacks need");
    int status = start(session, &found);
    if (status < 0)
        return status;
    static struct libunwind kept;
    patcher_lock();
    if (!libunwind) {
        kept = found;
        STORE(libunwind, &kept, RELEASE);
    }
    patcher_unlock();
    return 0;
}
#else
int frame_rules_load(reltap_session *session)
{
    return fail_with(ENOTSUP,
                     "call stacks need libunwind, and reltap was built without its headers");
}

struct frame_rule frame_rule_at(uintptr_t address)
{
    return (struct frame_rule){0};
}
#endif

/* Hooks whose signature is given at run time. A call arrives as a frame, and libffi makes it anew.
 * There are no closures: where code may not be written, libffi keeps those in memory that a forked
 * child would share. */
#include "base/error.h"
#include "base/jump_guard.h"
#include "base/thread.h"
#include "monitor/hooks/libffi.h"
#include "monitor/hooks/signature.h"
#include "patcher/lock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A thread may sleep inside the hook for ever, so one is never freed, only reused for the same
 * signature.
 *
 * `use` counts the times that it has been put in or taken out, and is odd while it is in. A thread
 * names the hook in its record and then reads `use`; removal changes `use` and then reads every
 * record. All four are sequentially consistent, so a callback either never starts or is waited
 * for. `options` changes only while `use` is even and no callback runs. */
struct signature_hook {
    reltap_hook common;
    struct signature_hook *next_idle;
    uint64_t use;
    reltap_signature_options options;
    bool blocks_signals;

    struct signature signature;
    struct libffi libffi;
    ffi_type *types[MAX_ARGUMENTS];
    ffi_cif cif;
};

/* Those that are out, by the hash of their name. Needs patcher_lock. */
static struct signature_hook *idle_hooks[1024];

static ffi_type *ffi_type_of(uint8_t kind, uint8_t bytes)
{
    static ffi_type nothing = {1, 1, FFI_TYPE_VOID};
    static ffi_type reals[] = {{4, 4, FFI_TYPE_FLOAT}, {8, 8, FFI_TYPE_DOUBLE}};
    static ffi_type integers[][2] = {{{1, 1, FFI_TYPE_UINT8}, {1, 1, FFI_TYPE_SINT8}},
                                     {{2, 2, FFI_TYPE_UINT16}, {2, 2, FFI_TYPE_SINT16}},
                                     {{4, 4, FFI_TYPE_UINT32}, {4, 4, FFI_TYPE_SINT32}},
                                     {{8, 8, FFI_TYPE_UINT64}, {8, 8, FFI_TYPE_SINT64}}};
    if (kind == RELTAP_TYPE_VOID)
        return &nothing;
    if (kind == RELTAP_TYPE_REAL)
        return &reals[bytes == sizeof(double)];
    return &integers[__builtin_ctz(bytes)][kind == RELTAP_TYPE_SIGNED];
}

/* Reads a whole word. Both CPUs are little-endian, so a narrow value is the start of it. */
static reltap_value widen(const void *native, uint8_t kind, uint8_t bytes)
{
    reltap_value value;
    float single;
    memcpy(&value, native, sizeof value);
    memcpy(&single, native, sizeof single);
    uint64_t rest = bytes < sizeof value ? UINT64_MAX << 8 * bytes : 0;
    if (kind == RELTAP_TYPE_REAL && bytes == sizeof single)
        value.d = single;
    else if (kind == RELTAP_TYPE_SIGNED && value.u >> (8 * bytes - 1) & 1)
        value.u |= rest;
    else
        value.u &= ~rest;
    return value;
}

/* Fills a whole word. */
static void narrow(void *native, reltap_value value, uint8_t kind, uint8_t bytes)
{
    if (kind == RELTAP_TYPE_REAL && bytes == sizeof(float))
        memcpy(&value, &(float){(float)value.d}, sizeof(float));
    else
        value = widen(&value, kind, bytes);
    memcpy(native, &value, sizeof value);
}

static void leave_callback(void *thread)
{
    STORE(((struct thread *)thread)->signature, NULL, RELEASE);
}

static void call_back(struct signature_hook *hook, uint64_t use, bool after, reltap_call *call)
{
    struct thread *own = thread_self(), *self = own ? own : thread_borrow();
    if (self->signature || self->allocating & IN_OWN_CALLS)
        return;
    bool blocks = LOAD(hook->blocks_signals, RELAXED);
    uint64_t mask = blocks ? sys_block_signals() : 0;
    jump_guard guard;
    jump_guard_push(&guard, leave_callback, self);
    STORE(self->signature, hook, SEQ_CST);
    if (LOAD(hook->use, SEQ_CST) == use) {
        reltap_call_fn callback = after ? hook->options.after : hook->options.before;
        if (callback)
            callback(call, hook->options.data);
    }
    leave_callback(self);
    jump_guard_pop(&guard, false);
    if (!own)
        thread_give_back();
    if (blocks)
        sys_mask_signals(mask);
}

/* Later hooks are run from here, so that they are told of the real caller and not of libffi. */
static void pass_on(struct signature_hook *hook, struct frame *frame, void **places,
                    const reltap_link *link)
{
    reltap_function function = frame_run_hooks(frame, link_next(link));
    if (function)
        hook->libffi.call(&hook->cif, function, &frame->result, places);
}

static void on_call(struct frame *frame, const reltap_link *link)
{
    struct signature_hook *hook = link_data(link);
    const struct signature *s = &hook->signature;
    reltap_value values[MAX_ARGUMENTS];
    void *places[MAX_ARGUMENTS];
    reltap_call call = {.size = sizeof call,
                        .count = s->count,
                        .symbol = s->name,
                        .caller = frame->caller,
                        .types = s->types,
                        .arguments = values,
                        .result_type = s->result_type,
                        .error = errno};
    frame_load(frame, s->words);
    frame->returns_real = s->result_type == RELTAP_TYPE_REAL;
    const size_t count = s->count;
    for (size_t i = 0, words = 0; i < count; i++) {
        places[i] = s->types[i] == RELTAP_TYPE_REAL ? (void *)&frame->reals[i - words]
                                                    : (void *)&frame->words[words++];
        values[i] = widen(places[i], s->types[i], s->bytes[i]);
    }
    /* A call that begins while the hook is out gets neither callback. */
    uint64_t use = LOAD(hook->use, ACQUIRE);
    if (use & 1)
        call_back(hook, use, false, &call);
    if (!call.skip) {
        for (size_t i = 0; i < count; i++)
            narrow(places[i], values[i], s->types[i], s->bytes[i]);
        errno = call.error;
        pass_on(hook, frame, places, link);
        call.error = errno;
        call.result = widen(&frame->result, s->result_type, s->result_bytes);
    }
    if (use & 1)
        call_back(hook, use, true, &call);
    narrow(&frame->result, call.result, s->result_type, s->result_bytes);
    errno = call.error;
}

static struct signature_hook **idle_list(const struct signature *signature)
{
    return &idle_hooks[name_hash(signature->name) % COUNT(idle_hooks)];
}

static struct signature_hook *take_hook(const struct signature *s, const struct libffi *libffi)
{
    patcher_lock();
    struct signature_hook **place = idle_list(s);
    while (*place && memcmp(&(*place)->signature, s, sizeof *s) != 0)
        place = &(*place)->next_idle;
    struct signature_hook *hook = *place;
    if (hook)
        *place = hook->next_idle;
    patcher_unlock();
    if (hook || !(hook = calloc(1, sizeof *hook)))
        return hook;
    hook->signature = *s;
    hook->libffi = *libffi;
    for (size_t i = 0; i < s->count; i++)
        hook->types[i] = ffi_type_of(s->types[i], s->bytes[i]);
    /* It refuses only an unknown ABI or a malformed struct. */
    (void)libffi->prep_cif(&hook->cif, FFI_DEFAULT_ABI, s->count,
                           ffi_type_of(s->result_type, s->result_bytes), hook->types);
    return hook;
}

static void give_back(struct signature_hook *hook)
{
    ADD(hook->use, 1, SEQ_CST);
    for (struct thread *thread = thread_first(); thread; thread = thread_next(thread))
        for (unsigned steps = 0; LOAD(thread->signature, SEQ_CST) == hook;)
            sys_pause(&steps);
    patcher_lock();
    struct signature_hook **list = idle_list(&hook->signature);
    hook->next_idle = *list;
    STORE(*list, hook, RELEASE);
    patcher_unlock();
}

static void end_signature_hook(struct owned *owned)
{
    struct signature_hook *hook = CONTAINER(owned, struct signature_hook, common.owned);
    hook_uninstall(&hook->common);
    give_back(hook);
}

/* libffi copies arguments with memcpy and its kin, and hooking those calls would never end. */
static bool libffi_calls(const char *symbol)
{
    return !strncmp(symbol, "mem", 3) || !strncmp(symbol, "__mem", 5);
}

static int choose_caller(const reltap_object *object, void *data)
{
    const struct signature_hook *hook = data;
    if ((uintptr_t)hook->libffi.call - (uintptr_t)object->address < object->length &&
        libffi_calls(hook->signature.name))
        return 0;
    return !hook->options.accept || hook->options.accept(object, hook->options.data);
}

int reltap_add_signature_hook(reltap_session *session, const reltap_signature_options *given,
                              reltap_hook **out)
{
    reltap_signature_options options;
    struct signature signature;
    struct libffi libffi;
    int result = check_call(session, __func__);
    if (result ||
        (result = struct_read(&options, sizeof options, given, "reltap_signature_options")))
        return result;
    if (!options.signature || (!options.before && !options.after))
        return fail(EINVAL, "%s: the options need a signature and a callback", __func__);
    if ((result = signature_parse(options.signature, &signature)) ||
        (result = libffi_load(&libffi)))
        return result;
    struct signature_hook *hook = take_hook(&signature, &libffi);
    if (!hook)
        return fail(ENOMEM, "no memory to hook %s", signature.name);
    hook->options = options;
    STORE(hook->blocks_signals, options.flags & RELTAP_HOOK_BLOCK_SIGNALS, RELAXED);
    options.flags &= ~(uint64_t)RELTAP_HOOK_BLOCK_SIGNALS;
    hook->common.hook = (struct hook){
        .symbol = signature.name,
        .function = (reltap_function)on_call,
        .words = HOOK_FRAME,
        .data = hook,
        .priority = options.priority,
        .callers = options.callers,
        .accept = options.accept || libffi_calls(signature.name) ? choose_caller : NULL,
        .accept_data = hook};
    ADD(hook->use, 1, RELEASE);
    if ((result = hook_install(session, &hook->common, options.flags, end_signature_hook)))
        give_back(hook);
    else if (out)
        *out = &hook->common;
    return result;
}

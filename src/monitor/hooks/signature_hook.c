/* Hooks whose signature is given at run time. Each is a typed hook whose function is a libffi
 * closure. */
#include "base/error.h"
#include "base/thread.h"
#include "monitor/hooks/signature.h"
#include "patcher/lock.h"

#include <errno.h>
#include <ffi.h>
#include <stdlib.h>
#include <string.h>

/* A thread may sleep inside the closure for ever, so one is never freed, only reused for the same
 * signature.
 *
 * `use` counts the times that it has been put in or taken out, and is odd while it is in. A thread
 * names the hook in its record and then reads `use`; removal changes `use` and then reads every
 * record. All four are sequentially consistent, so a callback either never starts or is waited
 * for. `options` changes only while `use` is even and no callback runs. */
struct signature_hook {
    reltap_hook common;
    struct signature_hook *next;
    bool taken;
    uint64_t use;
    reltap_signature_options options;

    struct signature signature;
    void *code;
    ffi_type *types[MAX_ARGUMENTS + 2];
    ffi_cif incoming; /* with the link and the caller */
    ffi_cif outgoing;
};

static struct signature_hook *all_hooks;

static ffi_type *ffi_type_of(uint8_t kind, uint8_t bytes)
{
    static ffi_type *const integers[2][4] = {
        {&ffi_type_uint8, &ffi_type_uint16, &ffi_type_uint32, &ffi_type_uint64},
        {&ffi_type_sint8, &ffi_type_sint16, &ffi_type_sint32, &ffi_type_sint64},
    };
    if (kind == RELTAP_TYPE_VOID)
        return &ffi_type_void;
    if (kind == RELTAP_TYPE_REAL)
        return bytes == sizeof(float) ? &ffi_type_float : &ffi_type_double;
    return integers[kind == RELTAP_TYPE_SIGNED][__builtin_ctz(bytes)];
}

/* Both CPUs are little-endian, so a narrow value is the start of a wide one. */
static reltap_value widen(const void *native, uint8_t kind, uint8_t bytes)
{
    reltap_value value = {0};
    memcpy(&value, native, bytes);
    if (kind == RELTAP_TYPE_REAL && bytes == sizeof(float))
        value.d = *(const float *)native;
    else if (kind == RELTAP_TYPE_SIGNED && bytes < sizeof value && value.u >> (8 * bytes - 1))
        value.u |= UINT64_MAX << 8 * bytes;
    return value;
}

/* A whole word, as libffi wants a result. */
static reltap_value narrow(reltap_value value, uint8_t kind, uint8_t bytes)
{
    if (kind != RELTAP_TYPE_REAL || bytes != sizeof(float))
        return widen(&value, kind, bytes);
    float single = (float)value.d;
    memcpy(&value, &single, sizeof single);
    return value;
}

static void call_back(struct signature_hook *hook, uint64_t use, bool after, reltap_call *call)
{
    struct thread *self = thread_self();
    if (self->signature)
        return;
    STORE(self->signature, hook, SEQ_CST);
    if (LOAD(hook->use, SEQ_CST) == (use | 1)) {
        reltap_call_fn callback = after ? hook->options.after : hook->options.before;
        if (callback)
            callback(call, hook->options.data);
    }
    STORE(self->signature, NULL, RELEASE);
}

static void on_call(ffi_cif *cif, void *result, void **native, void *data)
{
    struct signature_hook *hook = data;
    const struct signature *s = &hook->signature;
    const reltap_link *link = *(const reltap_link **)native[s->count];
    reltap_value values[MAX_ARGUMENTS], passed[MAX_ARGUMENTS];
    reltap_call call = {.size = sizeof call,
                        .count = s->count,
                        .symbol = s->name,
                        .caller = *(void **)native[s->count + 1],
                        .types = s->types,
                        .arguments = values,
                        .result_type = s->result_type,
                        .error = errno};
    for (size_t i = 0; i < s->count; i++)
        values[i] = widen(native[i], s->types[i], s->bytes[i]);
    /* A call that begins while the hook is out gets neither callback. */
    uint64_t use = LOAD(hook->use, ACQUIRE);
    if (use & 1)
        call_back(hook, use, false, &call);
    if (!call.skip) {
        void *pointers[MAX_ARGUMENTS];
        for (size_t i = 0; i < s->count; i++) {
            passed[i] = narrow(values[i], s->types[i], s->bytes[i]);
            pointers[i] = &passed[i];
        }
        reltap_value returned = {0};
        errno = call.error;
        /* Acquire: the link came by way of assembly, which orders nothing in C. */
        ffi_call(&hook->outgoing, LOAD(link->next, ACQUIRE), &returned, pointers);
        call.error = errno;
        call.result = widen(&returned, s->result_type, s->result_bytes);
    }
    if (use & 1)
        call_back(hook, use, true, &call);
    reltap_value returned = narrow(call.result, s->result_type, s->result_bytes);
    memcpy(result, &returned,
           s->result_type == RELTAP_TYPE_REAL ? s->result_bytes
           : s->result_bytes                  ? sizeof returned
                                              : 0);
    errno = call.error;
}

static bool make_closure(struct signature_hook *hook)
{
    const struct signature *s = &hook->signature;
    for (size_t i = 0; i < s->count; i++)
        hook->types[i] = ffi_type_of(s->types[i], s->bytes[i]);
    hook->types[s->count] = hook->types[s->count + 1] = &ffi_type_pointer;
    ffi_type *result = ffi_type_of(s->result_type, s->result_bytes);
    ffi_closure *closure = ffi_closure_alloc(sizeof *closure, &hook->code);
    if (closure && !ffi_prep_cif(&hook->outgoing, FFI_DEFAULT_ABI, s->count, result, hook->types) &&
        !ffi_prep_cif(&hook->incoming, FFI_DEFAULT_ABI, s->count + 2U, result, hook->types) &&
        !ffi_prep_closure_loc(closure, &hook->incoming, on_call, hook, hook->code))
        return true;
    if (closure)
        ffi_closure_free(closure);
    return false;
}

static struct signature_hook *take_hook(const struct signature *signature)
{
    patcher_lock();
    struct signature_hook *hook = all_hooks;
    while (hook && (hook->taken || memcmp(&hook->signature, signature, sizeof *signature) != 0))
        hook = hook->next;
    if (hook)
        hook->taken = true;
    patcher_unlock();
    if (hook || !(hook = calloc(1, sizeof *hook)))
        return hook;
    hook->signature = *signature;
    hook->taken = true;
    if (!make_closure(hook)) {
        free(hook);
        return NULL;
    }
    patcher_lock();
    hook->next = all_hooks;
    all_hooks = hook;
    patcher_unlock();
    return hook;
}

static void give_back(struct signature_hook *hook)
{
    ADD(hook->use, 1, SEQ_CST);
    for (struct thread *thread = thread_first(); thread; thread = thread_next(thread))
        for (unsigned steps = 0; LOAD(thread->signature, SEQ_CST) == hook;)
            sys_pause(&steps);
    patcher_lock();
    hook->taken = false;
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
    if ((uintptr_t)&ffi_call - (uintptr_t)object->address < object->length &&
        libffi_calls(hook->signature.name))
        return 0;
    return !hook->options.accept || hook->options.accept(object, hook->options.data);
}

int reltap_add_signature_hook(reltap_session *session, const reltap_signature_options *given,
                              reltap_hook **out)
{
    reltap_signature_options options;
    struct signature signature;
    int result = check_call(session, __func__);
    if (result ||
        (result = struct_read(&options, sizeof options, given, "reltap_signature_options")))
        return result;
    if (!options.signature || (!options.before && !options.after))
        return fail(EINVAL, "%s: the options need a signature and a callback", __func__);
    if ((result = signature_parse(options.signature, &signature)))
        return result;
    struct signature_hook *hook = take_hook(&signature);
    if (!hook)
        return fail(ENOMEM, "cannot hook %s: libffi could not make a closure", signature.name);
    hook->options = options;
    hook->common.hook = (struct hook){
        .symbol = signature.name,
        .function = (reltap_function)hook->code,
        .words = signature.words,
        .priority = options.priority,
        .callers = options.callers,
        .accept = options.accept || libffi_calls(signature.name) ? choose_caller : NULL,
        .accept_data = hook};
    ADD(hook->use, 1, RELEASE);
    if ((result = hook_install(session, &hook->common, end_signature_hook)))
        give_back(hook);
    else if (out)
        *out = &hook->common;
    return result;
}

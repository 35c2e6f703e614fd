#include "patcher/chains/links.h"

#include "patcher/chains/exact.h"
#include "patcher/chains/stub_pool.h"

reltap_function link_thunk(const struct link *link)
{
    if (link->words == HOOK_FRAME || link->resume)
        return arch_thunk_capture;
    if (link->words == HOOK_GATE)
        return arch_thunk_gate;
    if (link->words == RELTAP_HOOK_VARIADIC)
        return link->exact && link->exact->several ? arch_thunk_steer : arch_thunk_variadic;
    return link->words < COUNT(arch_thunk_registers) ? arch_thunk_registers[link->words]
                                                     : arch_thunk_frame;
}

void frame_load(struct frame *frame, size_t count)
{
    for (size_t i = REGISTER_WORDS; frame->stack && i < count; i++)
        frame->words[i] = frame->stack[i - REGISTER_WORDS];
    frame->stack = NULL;
}

/* On both CPUs integers and reals each fill the same places whatever their number and order, and a
 * function ignores those that it does not take. The call is variadic in case the function is. */
static void call(reltap_function function, struct frame *frame)
{
    const long *w = frame->words;
    const double *r = frame->reals;
#define ARGUMENTS                                                                                  \
    w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14], \
        w[15], w[16], w[17], r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]
    if (frame->returns_real)
        frame->result.real = ((double (*)(long, ...))function)(ARGUMENTS);
    else
        frame->result.word = ((long (*)(long, ...))function)(ARGUMENTS);
#undef ARGUMENTS
}

/* Returns false if the link's function is a gate that sends the call on. */
static bool call_hook(const struct link *link, struct frame *frame)
{
    if (link->words == HOOK_FRAME) {
        ((frame_fn *)link->function)(frame, &link->abi);
    } else if (link->words == HOOK_GATE) {
        if (!((gate_fn *)link->function)(frame->words, &link->abi, frame->caller))
            return false;
        frame->result.word = frame->words[0];
    } else {
        if (link->words != RELTAP_HOOK_VARIADIC) {
            frame->words[link->words] = (long)&link->abi;
            frame->words[link->words + 1] = (long)frame->caller;
        }
        if (link->exact)
            exact_enter(link, (struct call_site){(uintptr_t)frame, NULL});
        call(link->function, frame);
    }
    return true;
}

/* Returns NULL if the link took the call, and else where it is to go. */
static reltap_function run(const struct link *link, struct frame *frame)
{
    if (LOAD(link->thunk, ACQUIRE) == arch_thunk_pass || !link->function)
        return LOAD(link->abi.next, ACQUIRE);
    if (link->resume) {
        const struct adapter *adapter = link->resume->abi.data;
        if (!LOAD(link->hook, ACQUIRE) || !adapter->enter(adapter, frame))
            return LOAD(link->resume->abi.next, ACQUIRE);
    }
    return call_hook(link, frame) ? NULL : LOAD(link->abi.next, ACQUIRE);
}

reltap_function frame_run_hooks(struct frame *frame, reltap_function next)
{
    for (const struct link *link; next && (link = stub_link((const void *)next));) {
        if (LOAD(link->thunk, ACQUIRE) == arch_thunk_steer)
            break; /* it must see the real stack */
        next = run(link, frame);
    }
    return next;
}

void frame_pass_on(struct frame *frame, reltap_function next)
{
    if ((next = frame_run_hooks(frame, next)))
        call(next, frame);
}

void link_captured(struct frame *frame, const struct link *link)
{
    /* The thunk is not read again: had it turned to passing calls on, this one could not be, for
     * only the hook knows its arguments. The load orders in C what assembly has ordered already. */
    (void)LOAD(link->thunk, ACQUIRE);
    frame->returns_real = false;
    if (!link->resume) {
        call_hook(link, frame);
        return;
    }
    frame_load(frame, ((const struct adapter *)link->resume->abi.data)->words);
    frame_pass_on(frame, run(link, frame));
}

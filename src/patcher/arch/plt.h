/* What each CPU knows of the PLT and of the loader's way of binding it. Depends on nothing. */
#ifndef PATCHER_ARCH_PLT_H
#define PATCHER_ARCH_PLT_H

#include <stdbool.h>
#include <stddef.h>

/* Runs an indirect function's resolver as the loader would. */
void *arch_resolve_ifunc(void *resolver);

/* Whether an unbound slot that holds `code` leads to the loader's lazy resolver. */
bool arch_is_lazy_entry(const void *code);

/* Whether that code can be called as a function, with no register set up by a PLT entry. */
bool arch_lazy_entry_is_callable(const void *code);

/* The function by which an LD_AUDIT library asks to see every call through a PLT. */
extern const char arch_audit_enter[] __attribute__((visibility("hidden")));

/* Has the loader bind an object's index-th PLT slot as a first call would, auditors and all, and
 * returns the function. `resolver` is the lazy resolver in the object's GOT. NULL if that is the
 * one that resolves each call anew, for auditors, and never writes the slot. */
void *arch_bind_slot(const void *resolver, void *map, size_t index);

/* With the tunable plt_rewrite, the loader turns the PLT entries that `-z mark-plt` has marked into
 * direct jumps. Returns the jump if the entry at `marked` has become one, and else NULL. */
void *arch_direct_plt_jump(const void *marked);

/* Makes such a jump go through its slot again, with one atomic store. */
void arch_jump_through_slot(void *jump, void **slot);

#endif

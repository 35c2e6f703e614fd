/* What each CPU knows of the PLT and of the loader's way of binding it. Depends on nothing. */
#ifndef PATCHER_ARCH_PLT_H
#define PATCHER_ARCH_PLT_H

#include <stdbool.h>

/* Whether an unbound slot that holds `code` leads to the loader's lazy resolver. */
bool arch_is_lazy_entry(const void *code);

/* Runs an indirect function's resolver as the loader would. */
void *arch_resolve_ifunc(void *resolver);

#endif

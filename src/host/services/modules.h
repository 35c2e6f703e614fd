/* The builds of files that a process has run, and their names. Safe inside a release. */
#ifndef HOST_SERVICES_MODULES_H
#define HOST_SERVICES_MODULES_H

#include <reltap/memory.h>
#include <reltap/stacks.h>

struct module;

/* `known` starts as NULL, and has those that were read before. */
const reltap_module *module_at(reltap_pool *pool, struct module **known, const void *address);

/* Whatever file is at a path when it is first asked for. */
const reltap_module *module_of_file(reltap_pool *pool, struct module **known, const char *path);

/* `module` may be NULL. */
const char *module_function(const reltap_module *module, uint64_t address);

#endif

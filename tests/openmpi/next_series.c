/* A stand-in for a libopen-pal that does not exist yet, whose memory framework is version 3. */
#include "openmpi/opal.h"

#include <stdlib.h>

static struct memory_component patcher = {
    .architecture = {2, 1, 0}, .framework = "memory", .framework_version = {3, 0, 0}};
static const struct memory_component *const built_in[] = {&patcher, NULL};

int open_own_hooks(int flags)
{
    return 0;
}

struct framework opal_memory_base_framework = {
    .project = "opal", .name = "memory", .open = open_own_hooks, .built_in = built_in};
struct memory_component *opal_memory = &patcher;

void opal_mem_hooks_release_hook(void)
{
    abort();
}

void opal_mem_hooks_set_support(void)
{
    abort();
}

int opal_mem_hooks_support_level(void)
{
    return 0;
}

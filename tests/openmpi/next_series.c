/* A stand-in for a libopen-pal that no registry has. Its list of components has the two levels of
 * Open MPI 6, and its versions are for the test to set. */
#include "openmpi/opal.h"

struct memory_component patcher = {
    .architecture = {2, 1, 0}, .framework = "memory", .framework_version = {3, 0, 0}};
static const struct memory_component *const pointer = &patcher;
static const struct memory_component *const built_in[] = {(const void *)&pointer, NULL};
static int support;

int open_own_hooks(int flags)
{
    return 0;
}

struct framework opal_memory_base_framework = {
    .project = "opal", .name = "memory", .open = open_own_hooks, .built_in = built_in};
struct memory_component *opal_memory = &patcher;

void opal_mem_hooks_release_hook(void)
{
}

void opal_mem_hooks_set_support(int level)
{
    support = level;
}

int opal_mem_hooks_support_level(void)
{
    return support;
}

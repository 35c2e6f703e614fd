/* UCX's memory hooks. With UCX_MEM_MMAP_HOOK_MODE=reloc they rewrite the GOT, not libc's code. */
#include "adapter.h"

#include <ucm/api/ucm.h>

enum { PRIORITY = 1000 }; /* that of UCX's own registration cache */

static release_fn report;

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *data)
{
    report(event->vm_unmapped.address, event->vm_unmapped.size);
}

int adapter_start(release_fn on_release)
{
    report = on_release;
    return ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, PRIORITY, on_unmapped, NULL);
}

int adapter_stop(void)
{
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmapped, NULL);
    return 0;
}

#ifndef MONITOR_ALLOC_ALIGN_H
#define MONITOR_ALLOC_ALIGN_H

#include <reltap/base.h>

/* Checks RELTAP_ALIGN, and if it turns alignment on, keeps it on while the session lasts. */
int align_apply_setting(reltap_session *session);

#endif

#ifndef MONITOR_CONTROL_SELFTEST_H
#define MONITOR_CONTROL_SELFTEST_H

/* Releases scratch memory in each of these reltap_way bits, and returns those that were heard by a
 * hook, or for RELTAP_WAY_INLINE by the kernel source. RELTAP_WAY_ALLOCATOR tests the report of a
 * freed block. Needs patcher_run. */
unsigned selftest(unsigned ways);

#endif

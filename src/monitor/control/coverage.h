#ifndef MONITOR_CONTROL_COVERAGE_H
#define MONITOR_CONTROL_COVERAGE_H

/* Works out the coverage again from the conditions, and tells subscribers of any loss. Needs the
 * patcher's lock. */
void coverage_review(void);

#endif

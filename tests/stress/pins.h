/* Real pins, through the registration cache. Each worker owns a page of one pool, and every worker
 * pins the whole pool, as a runtime's pools are, whatever the others are doing to their pages. */
#ifndef TESTS_PINS_H
#define TESTS_PINS_H

void pins_start(void);

/* Pins both pools, and touches none of them. */
void pins_get_pool(void);

/* Discards a worker's page, fills it, and fails unless the pin that the cache gives has each byte.
 */
void pins_discard_and_send(unsigned worker, unsigned char fill);

/* The same in a pool of shared memory, out of which a second process cuts the page. */
void pins_have_cut_and_send(unsigned worker, unsigned char fill);

/* Closes the cache, and fails unless it has had hits. */
void pins_finish(void);

#endif

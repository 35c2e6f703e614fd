/* Routes that end in the wrapper of an interposer from which we have taken a slot back.
 *
 * The wrapper may call the real function, as GOTCHA's do. Or it may call what it found in the slot,
 * or use a slot of its own, and so bring the call to another of our routes, whose hooks have seen
 * it already. So a call is noted as it departs for the wrapper, and known again when it arrives: it
 * has the same return address and depth, or comes from the wrapper's object and from deeper down.
 *
 * An interposer that overwrites the slot a second time may save this very route's stub to call, so
 * that each would call the other for ever. While its wrapper is seen in the slot, calls therefore
 * depart for the function beneath it. Taking the slot back again retires the route to that end. */
#ifndef PATCHER_CHAINS_FOREIGN_H
#define PATCHER_CHAINS_FOREIGN_H

#include "patcher/chains/links.h"

/* Notes the call, and returns the wrapper or the function beneath. */
steer_fn foreign_depart;

/* Returns the link's `data` for a call that is known again, and else its `next`. */
steer_fn foreign_arrive;

#endif

#ifndef HOST_SPARE_STACK_H
#define HOST_SPARE_STACK_H

/* Calls a function on a roomy stack, with signals blocked. One thread at a time may. */
void call_on_spare_stack(void (*function)(void));

#endif

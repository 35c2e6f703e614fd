/* The stacks service: capturing call stacks, and naming their functions. */
#ifndef HOST_SERVICES_STACKS_H
#define HOST_SERVICES_STACKS_H

#include <reltap/stacks.h>

extern const reltap_stacks_service STACKS_SERVICE;
extern const reltap_modules_service MODULES_SERVICE;

#endif

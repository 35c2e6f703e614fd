/* What libreltap.a has that libreltap.so has not. */
#include "patcher/objects/objects.h"

bool objects_self_is_host = true;

__asm__(".hidden " PUBLIC_FUNCTIONS);

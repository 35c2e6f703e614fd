/* The threads service: a block for each thread, and a guard against re-entry. */
#ifndef HOST_SERVICES_STORAGE_H
#define HOST_SERVICES_STORAGE_H

#include <reltap/threads.h>

extern const reltap_threads_service THREADS_SERVICE;

int storage_open(reltap_session *session, const reltap_storage_options *options,
                 reltap_storage **storage);
void *storage_get(reltap_storage *storage);

#endif

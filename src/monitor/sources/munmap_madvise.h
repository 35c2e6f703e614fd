/* munmap and madvise, the two frequent calls, with the steps of flight.h laid out inline. A call
 * that is out of the ordinary takes the same steps through call_before. Safe inside a release. */
#ifndef MONITOR_SOURCES_MUNMAP_MADVISE_H
#define MONITOR_SOURCES_MUNMAP_MADVISE_H

#include "patcher/sites.h"

#include <reltap/hooks.h>

/* The hooks. libc's functions do nothing but make the system call. So where one is next and is as
 * we left it, the hook makes the call itself, and the site need not save every register. */
long on_munmap(long start, long length, const reltap_link *link, void *caller);
long on_madvise(long start, long length, long advice, const reltap_link *link, void *caller);

/* The handler for every site. */
long on_site(const struct site *site, const long *arguments);

/* Tells the hooks the sites of libc's two functions. Either may be NULL. */
void bypass_sites(const struct site *munmap_site, const struct site *madvise_site);

#endif

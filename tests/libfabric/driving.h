/* For tests that drive the plugin's monitor through a stand-in for libfabric. */
#ifndef TESTS_LIBFABRIC_DRIVING_H
#define TESTS_LIBFABRIC_DRIVING_H

#include "importing/loading.h"
#include "standin.h"

extern void *library;
extern struct standin *standin;
extern struct fid_fabric *fabric;
extern struct plugin plugin;

void load_library(const char *path, uint32_t version);
void load_standin(void);
void open_fabric(void);
void open_fabric_of(const char *provider);

/* The stand-in, the plugin, a fabric and a domain. */
void open_all(void);

bool hit(const char *buffer);

/* Waits for the hit, since a notification that is on its way may cost a good entry its place. */
char *cached_buffer(void);

/* Replaces the pages under the cache's lock. No notification gets through, so `valid` must refuse.
 */
void assert_replacing_is_noticed(char *buffer);

#endif

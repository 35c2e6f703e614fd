/* The `site` source: the memory system calls inside libc and the loader. */
#ifndef MONITOR_SOURCES_SITE_H
#define MONITOR_SOURCES_SITE_H

/* Forgets that it failed its self-test, now that libc's code has been restored. */
void site_trust_again(void);

#endif

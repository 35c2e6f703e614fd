/* For a RELTAP_OPTION_SET whose number is a set of reltap_event_type bits. */
#ifndef PLUGINS_COMMON_EVENTS_H
#define PLUGINS_COMMON_EVENTS_H

#define EVENT_CHOICES "release|map|allocate|free|load|unload|fork|coverage-lost"

/* All but the heap's, which slow a program down. */
#define USUAL_EVENTS "release,map,load,unload,fork,coverage-lost"

#endif

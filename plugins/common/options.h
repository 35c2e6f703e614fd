/* Parts of the options that stats and trace have in common. */
#ifndef PLUGINS_COMMON_OPTIONS_H
#define PLUGINS_COMMON_OPTIONS_H

/* For a RELTAP_OPTION_SET whose number is a set of reltap_event_type bits. */
#define EVENT_CHOICES "release|map|allocate|free|load|unload|fork|coverage-lost"

/* All events but the heap's, which slow a program down. */
#define USUAL_EVENTS "release,map,load,unload,fork,coverage-lost"

#define FILE_HELP                                                                                 \
    "write here (- is stdout) and not to stderr; %p, %h, %r and %j give the pid, host, rank and " \
    "job"

#endif

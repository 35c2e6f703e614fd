/* How patch-audit talks to the agent, the library that it loads into a running process. It is
 * private to the two. A change to it needs a new name for the mailbox.
 *
 * patch-audit puts a request on the stack of a thread that it has borrowed, and makes that thread
 * call the mailbox's `submit`. It then reads the answer from the mailbox, from outside. */
#ifndef ATTACH_PROTOCOL_H
#define ATTACH_PROTOCOL_H

#include <stdint.h>

#define AGENT_FILE "libreltap-attach.so"
#define AGENT_MAILBOX reltap_attach_mailbox_1

enum { REQUEST_TEXT_MAX = 8192, ANSWER_TEXT_MAX = 4096 };

enum agent_operation {
    AGENT_OPEN_OUTPUT = 1, /* makes a file in memory, and returns its descriptor as `result` */
    AGENT_LOAD,
    AGENT_UNLOAD
};

struct agent_request {
    uint32_t operation;
    int32_t result;      /* set by `submit`; a negative errno if it did not take the request */
    uint64_t serial;     /* random; comes back in the answer */
    uint64_t attachment; /* to unload: the serial of the request that loaded it, or 0 for all */
    int32_t output;      /* for what plugins would print, or -1; closed once the request is taken */
    /* To load: the folder for relative file names, then each plugin's spec, then "". */
    char text[REQUEST_TEXT_MAX];
};

struct agent_answer {
    uint64_t serial;                /* stored last (release) */
    int32_t status;                 /* 0 or a negative errno */
    char text[ANSWER_TEXT_MAX];     /* the names of the plugins, a line each; or why it failed */
    char warnings[ANSWER_TEXT_MAX]; /* a line each */
};

struct agent_mailbox {
    void (*submit)(struct agent_request *request); /* NULL until the library is ready */
    uint64_t attachments;                          /* how many there are */
    struct agent_answer answer;
};

#endif

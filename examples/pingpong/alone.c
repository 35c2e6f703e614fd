/* Usage: pingpong [shm | ofi [PROVIDER [NODE]]]
 *
 * Starts its own second process, and exchanges addresses over a socket pair. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <reltap/transport.h>

#include "pingpong.h"

static int channel;

static void exchange(const char *ours, char *theirs)
{
    if (send(channel, ours, RELTAP_ADDRESS_MAX, MSG_NOSIGNAL) != RELTAP_ADDRESS_MAX ||
        recv(channel, theirs, RELTAP_ADDRESS_MAX, MSG_WAITALL) != RELTAP_ADDRESS_MAX) {
        fputs("pingpong: the other process gave no address\n", stderr);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (child < 0) {
        perror("pingpong");
        return 1;
    }
    int rank = child == 0, status = 0;
    channel = ends[rank];
    close(ends[!rank]);
    pingpong(argc, argv, rank, exchange);
    if (child)
        waitpid(child, &status, 0);
    return status != 0;
}

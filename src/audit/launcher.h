/* MPI launchers, which start ranks on other nodes where `patch-audit run` does not reach. */
#ifndef AUDIT_LAUNCHER_H
#define AUDIT_LAUNCHER_H

/* If `command` is a launcher, warns and prints the line that covers every rank. `run` is our own
 * arguments, from "run" on, and `command` points among them. */
void warn_if_launcher(char *const *run, char *const *command);

#endif

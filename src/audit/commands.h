/* The commands. Each is given its own name as argv[0] and returns the exit status. */
#ifndef AUDIT_COMMANDS_H
#define AUDIT_COMMANDS_H

int file_main(int argc, char **argv);
int pid_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int plugin_main(int argc, char **argv);
int run_main(int argc, char **argv);
int report_main(int argc, char **argv);
int attach_main(int argc, char **argv);
int detach_main(int argc, char **argv);

#endif

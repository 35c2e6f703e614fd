#ifndef AUDIT_PID_PRINT_H
#define AUDIT_PID_PRINT_H

#include <jansson.h>

void print_pid_report(const json_t *report);

#endif

#ifndef AUDIT_DOCTOR_PRINT_H
#define AUDIT_DOCTOR_PRINT_H

#include <jansson.h>

void print_doctor_report(const json_t *report);

#endif

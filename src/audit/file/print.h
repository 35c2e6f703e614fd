#ifndef AUDIT_FILE_PRINT_H
#define AUDIT_FILE_PRINT_H

#include <jansson.h>

void print_file_report(const json_t *report);

#endif

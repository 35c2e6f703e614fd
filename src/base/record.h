/* What the writer and the reader of a rank's record share. patch-audit-json(7) has the format. */
#ifndef BASE_RECORD_H
#define BASE_RECORD_H

#define RECORD_KIND "reltap rank"

/* Goes up when a member is removed or changes its meaning. */
#define RECORD_VERSION 1

/* The variable that names the folder for records. */
#define RECORD_FOLDER "RELTAP_REPORT_DIR"

#endif

/* Where reltap's files are. */
#ifndef AUDIT_INSTALLED_H
#define AUDIT_INSTALLED_H

/* The folder of the libreltap that this program was given, which holds the preload library and the
 * agent too. The caller frees it. */
char *library_folder(void);

#endif

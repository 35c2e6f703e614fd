/* libffi, which is loaded for the first signature hook. Were it linked, a module of the program
 * that brings a newer libffi would be given ours, and a container would need one to start. */
#ifndef MONITOR_HOOKS_LIBFFI_H
#define MONITOR_HOOKS_LIBFFI_H

#include <ffi.h>

struct libffi {
    __typeof__(ffi_prep_cif) *prep_cif;
    __typeof__(ffi_call) *call;
};

/* Loads it for good. Call it with no lock held. */
int libffi_load(struct libffi *library);

#endif

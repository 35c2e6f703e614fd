/* Writing a GOT slot, as another interposer would. */
#ifndef TESTS_SLOT_WRITER_H
#define TESTS_SLOT_WRITER_H

/* Writes the PLT slot of `name` in the object of a dlopen handle, and returns what it held. */
void *overwrite_slot(void *handle, const char *name, void *value);

#endif

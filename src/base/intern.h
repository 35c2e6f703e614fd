#ifndef BASE_INTERN_H
#define BASE_INTERN_H

/* The one lasting copy of a text, or NULL if memory has run out. Any thread may call it. */
const char *intern(const char *text);

#endif

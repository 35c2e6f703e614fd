#include "races.h"

#define TSAN_NAME(name) __asm__(name) __attribute__((weak, visibility("default")))

/* Those for writes do the same. */
void ignore_begin(const char *file, int line) TSAN_NAME("AnnotateIgnoreReadsBegin");
void ignore_end(const char *file, int line) TSAN_NAME("AnnotateIgnoreReadsEnd");
const char *default_options(void) TSAN_NAME("__tsan_default_options");
const char *default_suppressions(void) TSAN_NAME("__tsan_default_suppressions");

/* The test exits beside running threads on purpose. A report is not symbolized, since that would
 * call the library's hooks while the sanitizer holds its own locks. */
const char *default_options(void)
{
    return "report_thread_leaks=0 atexit_sleep_ms=0 symbolize=0";
}

/* Nor can it see the loader's lock, under which the library reads what the loader frees. */
const char *default_suppressions(void)
{
    return "called_from_lib:ld-linux*";
}

void races_ignore(void)
{
    if (ignore_begin)
        ignore_begin(__FILE__, __LINE__);
}

void races_heed(void)
{
    if (ignore_end)
        ignore_end(__FILE__, __LINE__);
}

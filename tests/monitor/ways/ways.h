/* Ways of giving memory back, and of not doing so. Each marks and watches SPAN bytes and then
 * acts; judge.c holds what became of those pages against what was heard. */
#ifndef TESTS_WAYS_H
#define TESTS_WAYS_H

#include "harness/listener.h"

#define SPAN (64 * KIB) /* whole pages at every page size */

/* For `needs`: the pages stay, and nothing may be said about them. */
#define QUIET 0

struct way {
    const char *name;
    void (*run)(void);
    uint32_t needs; /* the reltap_way bits that coverage must have for it to be heard */
};
#define WAY(run, needs)  \
    {                    \
#run, run, needs \
    }

/* Each ends with a zeroed entry. The first two use CALL, and are run by every route. */
extern const struct way memory_ways[], file_ways[], library_ways[];

extern enum route { BY_NAME, BY_NUMBER, BY_POINTER, ROUTES } route;

#define CALL(name, ...)                                      \
    (route == BY_NAME     ? (long)name(__VA_ARGS__)          \
     : route == BY_NUMBER ? syscall(SYS_##name, __VA_ARGS__) \
                          : (long)((__typeof__(&(name)))find(RTLD_DEFAULT, #name))(__VA_ARGS__))

/* Marks and watches the SPAN bytes from the first page boundary at or after the address. */
char *watch(void *address);
char *watch_fresh(void);

/* Watches pages that the judge is not concerned with. */
void watch_also(void *address, size_t length);

/* For a release that the kernel may put off. */
void count_as_released(void);

/* Ends the case as impossible here, unless it turns out to be possible unmonitored. */
#define NEED(condition) ((condition) ? (void)0 : impossible(#condition))
__attribute__((noreturn)) void impossible(const char *condition);

/* These two are called in the test's main process. */
void judge_prepare(bool watching);
void judge(const struct way *way);

#endif

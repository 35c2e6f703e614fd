/* Functions to hook. */
#ifndef TESTS_CALLEES_H
#define TESTS_CALLEES_H

#include <stdint.h>

#pragma GCC visibility push(default)

int identity(int x);

/* Stores its arguments in `recorded`. It may be called with fewer. */
enum { MAX_WORDS = 16 };
extern long recorded[MAX_WORDS];
long record(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,
            long l, long m, long n, long o, long p);

/* These weigh each argument by a different power of ten. */
double weigh_mixed(float a, int b, double c, long d, double e, double f, double g, double h,
                   double i, float j);
float weigh_narrow(int8_t a, uint8_t b, int16_t c, float d);

int8_t negate_narrow(int8_t x);

/* Sets errno to the argument, and returns what it was before. */
int swap_errno(int error);

/* Passed and returned in memory. */
struct triple {
    long a, b, c;
};
struct triple triple_of(long x);
struct triple spread(struct triple base, long double step, long count); /* adds step * count */

/* Returns function(). */
int call_back(int (*function)(void));

#pragma GCC visibility pop

#endif

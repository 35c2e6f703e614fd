#include "callees.h"

#include <errno.h>
#include <string.h>

long recorded[MAX_WORDS];

int identity(int x)
{
    return x;
}

long record(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,
            long l, long m, long n, long o, long p)
{
    memcpy(recorded, (long[]){a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}, sizeof recorded);
    return -1;
}

double weigh_mixed(float a, int b, double c, long d, double e, double f, double g, double h,
                   double i, float j)
{
    return a + 1e1 * b + 1e2 * c + 1e3 * (double)d + 1e4 * e + 1e5 * f + 1e6 * g + 1e7 * h +
           1e8 * i + 1e9 * j;
}

float weigh_narrow(int8_t a, uint8_t b, int16_t c, float d)
{
    return (float)(a + 10 * b + 100 * c) + 1000 * d;
}

int8_t negate_narrow(int8_t x)
{
    return (int8_t)-x;
}

int swap_errno(int error)
{
    int before = errno;
    errno = error;
    return before;
}

int call_back(int (*function)(void))
{
    volatile int result = function();
    return result;
}

struct triple triple_of(long x)
{
    return (struct triple){x, x, x};
}

struct triple spread(struct triple base, long double step, long count)
{
    long more = (long)(step * count);
    return (struct triple){base.a + more, base.b + more, base.c + more};
}

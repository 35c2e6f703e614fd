#include "base/fork.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>

uint32_t fork_area[2 * LARGEST_PAGE / sizeof(uint32_t)];

/* An emulator may accept any advice and follow none. */
static bool kernel_wipes_word(void)
{
    static enum { UNASKED, WIPES, KEEPS } answer;
    __typeof__(answer) known = LOAD(answer, ACQUIRE);
    if (known == UNASKED) {
        bool wipes = !sys3(SYS_madvise, (long)fork_word(), LARGEST_PAGE, MADV_WIPEONFORK) &&
                     sys3(SYS_madvise, (long)fork_word(), LARGEST_PAGE, -1);
        CAS(answer, &known, wipes ? WIPES : KEEPS);
    }
    return LOAD(answer, ACQUIRE) == WIPES;
}

/* libc's copy of the thread's id, in the upper bits of its clock, is still the parent's there. */
static bool is_vfork_child(void)
{
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(uint32_t)clock >> 3 != sys2(SYS_gettid, 0, 0);
}

/* Where the advice is refused, each call comes here. It takes a bare clone for a vfork. */
static uint32_t generation_by_pid(void)
{
    static uint64_t latest; /* the process id, above its generation */
    uint64_t pid = (uint64_t)sys2(SYS_getpid, 0, 0), known = LOAD(latest, RELAXED);
    if (known >> 32 != pid && (!known || !is_vfork_child()))
        CAS(latest, &known, pid << 32 | ((uint32_t)known + 1));
    return (uint32_t)LOAD(latest, RELAXED);
}

uint32_t fork_generation_renew(void)
{
    static uint32_t highest;
    if (!kernel_wipes_word())
        return generation_by_pid();
    CAS(*fork_word(), &(uint32_t){0}, ADD(highest, 1, SEQ_CST));
    return LOAD(*fork_word(), RELAXED);
}

enum { HELD = 1, AWAITED = 2, STATE = HELD | AWAITED };

bool fork_lock_take(struct fork_lock *lock)
{
    uint32_t vacant = fork_generation() << 2, word = vacant;
    if (likely(CAS(lock->word, &word, vacant | HELD)))
        return true;
    for (;;) {
        if ((word & ~AWAITED) != (vacant | HELD)) {
            if (CAS(lock->word, &word, vacant | HELD | AWAITED))
                return !(word & HELD);
        } else if (CAS(lock->word, &word, word | AWAITED)) {
            sys_wait(&lock->word, word | AWAITED);
            word = LOAD(lock->word, RELAXED);
        }
    }
}

bool fork_lock_try(struct fork_lock *lock)
{
    uint32_t word = LOAD(lock->word, RELAXED);
    return !(word & HELD) && CAS(lock->word, &word, fork_generation() << 2 | HELD);
}

void fork_lock_give(struct fork_lock *lock)
{
    uint32_t vacant = LOAD(lock->word, RELAXED) & ~STATE;
    if (__atomic_exchange_n(&lock->word, vacant, __ATOMIC_RELEASE) & AWAITED)
        sys3(SYS_futex, (long)&lock->word, FUTEX_WAKE_PRIVATE, 1);
}

#include "base/fork_lock.h"

#include "base/sys.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>

/* libc's copy of the id, which is in the upper bits of the thread's clock. Reading it takes no
 * system call, and in a vfork child it is that of the parent's thread. */
static uint32_t own_thread_id(void)
{
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(uint32_t)clock >> 3;
}

static bool is_elsewhere(uint32_t thread_id)
{
    return sys3(SYS_tgkill, sys2(SYS_getpid, 0, 0), thread_id, 0) == -ESRCH;
}

bool fork_lock_take(struct fork_lock *lock)
{
    uint32_t self = own_thread_id(), word = 0;
    if (SWAP(lock->word, &word, self))
        return true;
    for (;;) {
        /* A vfork child finds every thread elsewhere, its own too, but shares their memory. */
        if (!word || (is_elsewhere(word & FUTEX_TID_MASK) && !is_elsewhere(self))) {
            if (SWAP(lock->word, &word, self | FUTEX_WAITERS))
                return !word;
        } else if (SWAP(lock->word, &word, word | FUTEX_WAITERS)) {
            sys_wait(&lock->word, word | FUTEX_WAITERS);
            word = LOAD(lock->word, RELAXED);
        }
    }
}

void fork_lock_give(struct fork_lock *lock)
{
    if (__atomic_exchange_n(&lock->word, 0, __ATOMIC_RELEASE) & FUTEX_WAITERS)
        sys3(SYS_futex, (long)&lock->word, FUTEX_WAKE_PRIVATE, 1);
}

#include "host/signals.h"

#include "base/sys.h"
#include "patcher/chains/hooks.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static uint64_t wanted, not_fatal;
static signal_listener *listener;

/* The program's handlers that have SA_RESETHAND. Each is stored before before_one_shot takes its
 * place. */
typedef void signal_handler(int signal, siginfo_t *info, void *context);
static signal_handler *one_shots[NSIG];

/* The kernel drops most fatal signals for a container's first process. */
static bool is_shielded(void)
{
    return getpid() == 1;
}

uint64_t signals_fatal(void)
{
    static const int OTHERS[] = {SIGKILL, SIGSTOP, SIGCHLD, SIGCONT, SIGTSTP,
                                 SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
    /* libc's sigaction refuses the real-time signals that libc itself uses. */
    uint64_t set = is_shielded() ? 0 : UINT64_MAX;
    for (size_t i = 0; i < COUNT(OTHERS); i++)
        set &= ~signal_bit(OTHERS[i]);
    return set;
}

/* The signal is sent again as it came, and arrives once the handler has returned. So a core dump
 * shows the program where it was. The mask that comes back then may block the signal, if that came
 * during a call with a mask of its own, such as sigsuspend or ppoll. */
static void die_of(siginfo_t *info, ucontext_t *interrupted)
{
    sigdelset(&interrupted->uc_sigmask, info->si_signo);
    sigaction(info->si_signo, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    long thread = sys2(SYS_gettid, 0, 0);
    if (sys6(SYS_rt_tgsigqueueinfo, getpid(), thread, info->si_signo, (long)info, 0, 0) < 0)
        sys3(SYS_tgkill, getpid(), thread, info->si_signo);
}

static void stand_in(int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    bool fatal = !(LOAD(not_fatal, RELAXED) & signal_bit(signal));
    if (!fatal || !is_shielded()) /* a forked child can be, though its parent was not */
        LOAD(listener, RELAXED)(signal, fatal);
    if (fatal)
        die_of(info, context);
    errno = saved_errno;
}

static bool is_stand_in(const struct sigaction *action)
{
    return action->sa_sigaction == stand_in;
}

bool signals_is_ours(int signal)
{
    struct sigaction now;
    return sigaction(signal, NULL, &now) == 0 && is_stand_in(&now);
}

static void update_signal(int signal);

/* The kernel has just put SIG_DFL in this handler's place. It passes three arguments to any. */
static void before_one_shot(int signal, siginfo_t *info, void *context)
{
    signal_handler *handler = LOAD(one_shots[signal], ACQUIRE);
    update_signal(signal);
    handler(signal, info, context);
}

/* What the program takes a signal's action to be. */
static struct sigaction as_seen(int signal, struct sigaction action)
{
    if (action.sa_sigaction == before_one_shot)
        action.sa_sigaction = LOAD(one_shots[signal], ACQUIRE);
    return is_stand_in(&action) ? (struct sigaction){.sa_handler = SIG_DFL} : action;
}

static struct sigaction with_stand_in(int signal, struct sigaction action)
{
    if (action.sa_handler == SIG_DFL) {
        action.sa_sigaction = stand_in;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
        sigfillset(&action.sa_mask);
    } else if (action.sa_handler != SIG_IGN && action.sa_flags & SA_RESETHAND) {
        STORE(one_shots[signal], action.sa_sigaction, RELEASE);
        action.sa_sigaction = before_one_shot;
    }
    return action;
}

/* If another thread or the signal itself changes the action meanwhile, that change stands. */
static void update_signal(int signal)
{
    struct sigaction now, replaced;
    if (sigaction(signal, NULL, &now) != 0)
        return;
    struct sigaction next = as_seen(signal, now);
    if (LOAD(wanted, RELAXED) & signal_bit(signal))
        next = with_stand_in(signal, next);
    if (next.sa_handler != now.sa_handler && sigaction(signal, &next, &replaced) == 0 &&
        replaced.sa_handler != now.sa_handler)
        sigaction(signal, &replaced, NULL);
}

static int on_sigaction(int signal, const struct sigaction *action, struct sigaction *old,
                        const reltap_link *link)
{
    int result = ((__typeof__(sigaction) *)link_next(link))(signal, action, old);
    if (result == 0 && old)
        *old = as_seen(signal, *old);
    if (result == 0 && action)
        update_signal(signal);
    return result;
}

static sighandler_t on_signal(int number, sighandler_t handler, const reltap_link *link)
{
    sighandler_t old = ((__typeof__(signal) *)link_next(link))(number, handler);
    if (old == SIG_ERR)
        return old;
    old = as_seen(number, (struct sigaction){.sa_handler = old}).sa_handler;
    update_signal(number);
    return old;
}

int signals_update(uint64_t fatal, uint64_t reports, signal_listener *new_listener)
{
    static struct hook hooks[] = {
        {.symbol = "sigaction", BUILT_IN_HOOK(on_sigaction, 3)},
        {.symbol = "__sigaction", BUILT_IN_HOOK(on_sigaction, 3)},
        {.symbol = "signal", BUILT_IN_HOOK(on_signal, 2)},
        {.symbol = "bsd_signal", BUILT_IN_HOOK(on_signal, 2)},
        {.symbol = "sysv_signal", BUILT_IN_HOOK(on_signal, 2)},
        {.symbol = "__sysv_signal", BUILT_IN_HOOK(on_signal, 2)},
        {.symbol = "sigset", BUILT_IN_HOOK(on_signal, 2)},
    };
    uint64_t changed = wanted ^ (fatal | reports);
    STORE(listener, new_listener, RELAXED);
    /* A stand-in can still be running for a signal that is being given up. These two never kill. */
    STORE(not_fatal, reports | signal_bit(SIGURG) | signal_bit(SIGWINCH), RELAXED);
    STORE(wanted, fatal | reports, RELAXED);
    for (; changed; changed &= changed - 1)
        update_signal(__builtin_ctzll(changed) + 1);
    int status = 0;
    for (size_t i = 0; i < COUNT(hooks) && status == 0; i++) {
        /* Those who find these with dlsym, as the JVM does, must not see the stand-in either. */
        hooks[i].flags = 0;
        status = hook_set(&hooks[i], wanted);
    }
    return status;
}

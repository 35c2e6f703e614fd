#include "host/last_call.h"

#include "base/debug.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/jump_guard.h"
#include "base/thread.h"
#include "host/services/output.h"
#include "host/signals.h"
#include "host/spare_stack.h"
#include "monitor/control/update.h"
#include "patcher/objects/objects.h"
#include "patcher/patcher.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The caller_id of the thread that is making last calls, or 0. Only that thread reads the list of
 * plugins without the lock. It sets this and then reads a plugin's link and phase; whoever ends a
 * plugin changes those and then calls last_call_wait. All are sequentially consistent, so the
 * plugin is either passed over or waited for. */
static uint64_t calling_thread;

/* The first thread to call _exit or quick_exit or to get a fatal signal, or 0. */
static pid_t ending_thread;

/* How long a thread waits for another that may be stuck, as on a pipe: about ten seconds. */
enum { PATIENCE = 10000 };

/* Differs from getpid in a vfork child, which shares its parent's memory and plugins. */
static pid_t process;

static pid_t thread_id(void)
{
    return (pid_t)sys2(SYS_gettid, 0, 0);
}

static uint64_t caller_id(void)
{
    return (uint64_t)fork_generation() << 32 | (uint32_t)thread_id();
}

/* False for no thread, and for one that a fork has left behind. */
static bool is_here(uint64_t caller)
{
    return caller >> 32 == fork_generation();
}

void last_call_wait(void)
{
    unsigned steps = 0;
    for (uint64_t other; is_here(other = LOAD(calling_thread, SEQ_CST)) && other != caller_id();)
        sys_pause(&steps);
}

bool last_call_give_way(void)
{
    pid_t ending = LOAD(ending_thread, SEQ_CST);
    if (!ending || ending == thread_id() || getpid() != LOAD(process, RELAXED))
        return false;
    for (unsigned steps = 0; steps < PATIENCE;)
        sys_pause(&steps);
    return true;
}

/* Another thread's report is worth waiting for, but must not keep the process from ending. */
static bool take_turn(unsigned patience)
{
    uint64_t self = caller_id();
    for (unsigned steps = 0;; sys_pause(&steps)) {
        uint64_t other = LOAD(calling_thread, SEQ_CST);
        if (!is_here(other) && CAS(calling_thread, &other, self))
            return true;
        if (other == self || steps >= patience)
            return false;
    }
}

static void end_turn(void)
{
    STORE(calling_thread, 0, SEQ_CST);
}

/* What the thread whose turn it is has to tell. */
static struct {
    uint32_t occasion;
    int signal;
    reltap_plugin *plugin; /* the only one to be told, or NULL */
    uint32_t told;         /* the occasion that the plugin now being called was given */
} news;

uint32_t last_call_occasion(void)
{
    return LOAD(calling_thread, SEQ_CST) == caller_id() ? news.told : 0;
}

static bool is_final(uint32_t occasion)
{
    return occasion < RELTAP_LAST_EXEC;
}

/* The next plugin that is running, or with NULL the first. It needs the turn. */
static reltap_plugin *running_after(reltap_plugin *plugin)
{
    do
        plugin = (reltap_plugin *)(plugin ? LOAD(plugin->abi.next, SEQ_CST)
                                          : LOAD(debug_block.plugins, SEQ_CST));
    while (plugin && LOAD(plugin->phase, SEQ_CST) != PHASE_RUNNING);
    return plugin;
}

static void call_plugin(reltap_plugin *plugin)
{
    uint32_t occasion = news.occasion;
    if (!plugin->descriptor.last_call)
        return;
    if (news.signal && news.signal == plugin->file.signals.report)
        occasion = RELTAP_LAST_REQUEST;
    else if (news.signal &&
             (occasion == RELTAP_LAST_REQUEST ||
              !(LOAD(plugin->file.signals.fatal, RELAXED) & signal_bit(news.signal))))
        return;
    news.told = occasion;
    if (!is_final(occasion) || CAS(plugin->phase, &(enum phase){PHASE_RUNNING}, PHASE_EXITED))
        plugin->descriptor.last_call(plugin->state, occasion);
}

static void call_plugins(void)
{
    for (reltap_plugin *plugin = running_after(NULL); plugin; plugin = running_after(plugin))
        if (!news.plugin || plugin == news.plugin)
            call_plugin(plugin);
}

/* Uses and ends the turn. Whatever is interrupted may have only a few kilobytes of stack left. */
static void spread_news(uint32_t occasion, int signal, reltap_plugin *plugin)
{
    int saved_errno = errno, cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    struct thread *self = thread_self();
    uint8_t was = own_calls_begin(self);
    news.occasion = occasion;
    news.signal = signal;
    news.plugin = plugin;
    stack_t current;
    if (signal || plugin || (sigaltstack(NULL, &current) == 0 && current.ss_flags & SS_ONSTACK))
        call_on_spare_stack(call_plugins);
    else
        call_plugins();
    end_turn();
    if (!plugin)
        last_call_give_way();
    own_calls_end(self, was);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved_errno;
}

static void tell_plugins(uint32_t occasion, int signal)
{
    if (getpid() != LOAD(process, RELAXED))
        return;
    if (is_final(occasion))
        CAS(ending_thread, &(pid_t){0}, thread_id());
    if (!last_call_give_way() && take_turn(PATIENCE))
        spread_news(occasion, signal, NULL);
}

/* A fatal signal that came during the turn would find it taken, and give no report. */
bool last_call_now(reltap_plugin *plugin, uint32_t occasion)
{
    uint64_t mask = sys_mask_signals(ALL_SIGNALS);
    bool called = getpid() == LOAD(process, RELAXED) && !LOAD(ending_thread, SEQ_CST) &&
                  LOAD(plugin->phase, SEQ_CST) == PHASE_RUNNING && take_turn(0);
    if (called)
        spread_news(occasion, 0, plugin);
    sys_mask_signals(mask);
    return called;
}

void last_call_at_exit(reltap_plugin *plugin)
{
    if (!take_turn(PATIENCE))
        return;
    news.told = RELTAP_LAST_EXIT;
    plugin->descriptor.last_call(plugin->state, RELTAP_LAST_EXIT);
    end_turn();
}

static void on_signal(int signal, bool fatal)
{
    tell_plugins(fatal ? RELTAP_LAST_FATAL : RELTAP_LAST_REQUEST, signal);
}

static void on_quick_exit(void)
{
    tell_plugins(RELTAP_LAST_QUICK_EXIT, 0);
}

static bool before_exit(long arguments[7], const reltap_link *link, void *caller)
{
    tell_plugins(RELTAP_LAST_QUICK_EXIT, 0);
    return false;
}

static bool in_one_object(reltap_function one, reltap_function other)
{
    reltap_object object;
    return objects_describe((void *)one, &object) &&
           (uintptr_t)other - (uintptr_t)object.address < object.length;
}

/* Whether it is reltap's or a plugin's, and not libc's. It needs the turn. */
static bool is_our_guard(const jump_guard *guard)
{
    reltap_function routine = (reltap_function)guard->__routine;
    if (in_one_object(routine, on_quick_exit))
        return true;
    for (reltap_plugin *plugin = running_after(NULL); plugin; plugin = running_after(plugin))
        if (in_one_object(routine, (reltap_function)plugin->descriptor.open))
            return true;
    return false;
}

/* A signal handler that calls exit never returns to what it has interrupted, so that ends as by a
 * jump. The exit handlers, and the threads that they wait for, are then heard. */
static bool before_exit_handlers(long arguments[7], const reltap_link *link, void *caller)
{
    jump_guard *innermost = jump_guard_innermost();
    if (!innermost || getpid() != LOAD(process, RELAXED) || !take_turn(PATIENCE))
        return false;
    for (jump_guard *guard = innermost; guard; guard = guard->__prev)
        if (is_our_guard(guard))
            jump_guard_pop(guard, true);
    end_turn();
    return false;
}

static bool before_exec(long arguments[7], const reltap_link *link, void *caller)
{
    tell_plugins(RELTAP_LAST_EXEC, 0);
    return false;
}

/* Shells try each folder of PATH in turn, and a file that is not there ends nothing. */
static bool before_exec_of_path(long arguments[7], const reltap_link *link, void *caller)
{
    long status = sys3(SYS_faccessat, AT_FDCWD, arguments[0], F_OK);
    return status != -ENOENT && status != -ENOTDIR && before_exec(arguments, link, caller);
}

/* `user` is 0 for a change of root. */
static bool keep_files(uid_t user)
{
    if (getpid() != LOAD(process, RELAXED))
        return false;
    uint64_t mask = sys_mask_signals(ALL_SIGNALS);
    if (take_turn(PATIENCE)) {
        for (reltap_plugin *plugin = running_after(NULL); plugin; plugin = running_after(plugin))
            outputs_keep(LOAD(plugin->outputs, ACQUIRE), user);
        end_turn();
    }
    sys_mask_signals(mask);
    return false;
}

static bool before_chroot(long arguments[7], const reltap_link *link, void *caller)
{
    return keep_files(0);
}

static bool before_setuid(long arguments[7], const reltap_link *link, void *caller)
{
    uid_t user = (uid_t)arguments[0];
    return user && user != (uid_t)-1 && user != geteuid() && keep_files(user);
}

/* The effective user comes second. */
static bool before_setreuid(long arguments[7], const reltap_link *link, void *caller)
{
    return before_setuid((long[7]){arguments[1]}, link, caller);
}

/* The fields of a hook that is passed on with no frame between, which vfork and execl need. */
#define GATE(name, gate) .symbol = (name), BUILT_IN_HOOK(gate, HOOK_GATE)

static struct hook ending_hooks[] = {
    {GATE("exit", before_exit_handlers)},
    {GATE("_exit", before_exit)},
    {GATE("_Exit", before_exit)},
    {GATE("MPI_Abort", before_exit)}, /* the launcher may answer it with SIGKILL */
    {GATE("PMPI_Abort", before_exit)},
    {GATE("execve", before_exec_of_path)},
    {GATE("execv", before_exec_of_path)},
    {GATE("execl", before_exec_of_path)},
    {GATE("execle", before_exec_of_path)},
    {GATE("execvp", before_exec)},
    {GATE("execvpe", before_exec)},
    {GATE("execlp", before_exec)},
    {GATE("fexecve", before_exec)},
    {GATE("execveat", before_exec)},
    {GATE("daemon", before_exec)}, /* its caller ends inside libc, unless it fails */
    {GATE("chroot", before_chroot)},
    {GATE("setuid", before_setuid)},
    {GATE("seteuid", before_setuid)},
    {GATE("setfsuid", before_setuid)},
    {GATE("setreuid", before_setreuid)},
    {GATE("setresuid", before_setreuid)},
};

/* Brings the hooks and the handlers into line with the plugins that are prepared. */
static int update(void)
{
    bool hooked = false;
    uint64_t fatal = 0, reports = 0;
    for (reltap_debug_plugin *listed = debug_block.plugins; listed; listed = listed->next) {
        const reltap_plugin *plugin = (reltap_plugin *)listed;
        if (plugin->prepared) {
            hooked = true;
            fatal |= plugin->file.signals.fatal & signals_fatal();
            reports |= plugin->file.signals.report ? signal_bit(plugin->file.signals.report) : 0;
        }
    }
    int status = signals_update(fatal, reports, on_signal);
    for (size_t i = 0; i < COUNT(ending_hooks); i++) {
        int result = hook_set(&ending_hooks[i], hooked);
        status = status ? status : result;
    }
    int result = monitor_update();
    return status ? status : result;
}

static int toggle(void *argument)
{
    reltap_plugin *plugin = argument;
    plugin->prepared = !plugin->prepared;
    monitor_count_hook(plugin->host.session->sources, plugin->prepared ? 1 : -1);
    return update();
}

static int add_stop_signals(void *argument)
{
    reltap_plugin *plugin = argument;
    STORE(plugin->file.signals.fatal, signal_bit(SIGINT) | signal_bit(SIGTERM) | signal_bit(SIGHUP),
          RELAXED);
    return update();
}

int last_call_when_stopped(reltap_plugin *plugin)
{
    return plugin->prepared && !plugin->file.signals.chosen ? patcher_run(add_stop_signals, plugin)
                                                            : 0;
}

static void end_preparation(struct owned *owned)
{
    reltap_plugin *plugin = CONTAINER(owned, reltap_plugin, preparation);
    patcher_run(toggle, plugin);
}

static void in_child(void)
{
    STORE(process, getpid(), RELAXED);
    STORE(ending_thread, 0, SEQ_CST);
}

static int registration;

static void register_handlers(void)
{
    STORE(process, getpid(), RELAXED);
    registration = pthread_atfork(NULL, NULL, in_child) || at_quick_exit(on_quick_exit);
}

int last_call_prepare(reltap_plugin *plugin)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handlers);
    if (registration)
        return fail_with(ENOMEM, "no memory for the handlers of fork and quick_exit");
    reltap_session *session = plugin->host.session;
    if (!session->sources) /* the user wants nothing patched */
        return 0;
    int status = patcher_run(toggle, plugin);
    if (plugin->prepared)
        session_own(session, &plugin->preparation, end_preparation);
    int report = plugin->file.signals.report;
    if (status == 0 && report && !signals_is_ours(report))
        session_log(session, RELTAP_LOG_WARNING,
                    "%s cannot report on signal %d, which the program handles or ignores",
                    session->name, report);
    return status;
}

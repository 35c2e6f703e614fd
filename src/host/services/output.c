/* Files are handled with raw system calls, which keep errno, are no cancellation points, and are
 * wrapped by no I/O profiler. */
#include "host/services/output.h"

#include "base/error.h"
#include "base/sys.h"
#include "base/text.h"
#include "base/write.h"
#include "host/last_call.h"
#include "host/plugin.h"
#include "host/services/memory.h"
#include "host/services/redirection.h"
#include "host/services/report.h"
#include "patcher/lock.h"
#include "patcher/objects/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct reltap_output {
    struct owned owned;
    reltap_output *next; /* of the same plugin */
    reltap_pool *pool;
    struct redirection *redirection;
    uint32_t flags;
    int standard;  /* 1 or 2 for that stream, and 0 for a file with a name */
    pid_t process; /* differs from getpid in a vfork child, whose descriptors are not ours */
    bool closed;
    bool opening; /* whoever sets it may change `file` */
    uint32_t openings;
    struct kept_file file;
    bool is_regular; /* the name leads to a regular file, or to none yet */
    struct report report;
    struct run run;
    struct destination destination;
};

/* O_NONBLOCK: opening a FIFO with no reader would never return. With O_RDWR it succeeds. */
enum { WRITING = O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK };

/* Apart, since it needs much stack and is seldom called. */
__attribute__((noinline)) static long open_path(reltap_output *output)
{
    bool reads = output->flags & RELTAP_OUTPUT_NO_WAIT && !output->destination.name.is_stream;
    return destination_open(&output->destination, "", WRITING | (reads ? O_RDWR : O_WRONLY),
                            &(struct location){0});
}

/* Opens a log's file and keeps it, in place of any that was kept. */
static int keep_path(reltap_output *output)
{
    long file = open_path(output);
    if (file < 0)
        return (int)file;
    int status = kept_file_copy(&output->file, (int)file);
    sys2(SYS_close, file, 0);
    ADD(output->openings, 1, RELAXED);
    return status;
}

/* A stream's name is not opened twice: it now leads to whatever the program has put there. */
static bool can_reopen(const reltap_output *output)
{
    return !output->standard && !output->destination.name.is_stream &&
           !LOAD(output->closed, RELAXED);
}

/* A descriptor for a log or a standard stream, or -1. */
static int find_descriptor(reltap_output *output)
{
    if (LOAD(output->closed, RELAXED))
        return -1;
    int descriptor = output->standard ? redirection_descriptor(output->redirection) : -1;
    if (descriptor >= 0 || (descriptor = kept_file_get(&output->file)) >= 0)
        return descriptor;
    if (output->standard)
        return kept_file_is(&output->file, output->standard) ? output->standard : -1;
    if (!can_reopen(output) || output->process != getpid() ||
        !CAS(output->opening, &(bool){false}, true))
        return -1;
    if (kept_file_get(&output->file) < 0)
        keep_path(output);
    STORE(output->opening, false, RELEASE);
    return kept_file_get(&output->file);
}

/* A standard stream's own descriptor may block, for its flags are the program's. */
static long write_without_waiting(int descriptor, const void *bytes, size_t length)
{
    struct pollfd request = {.fd = descriptor, .events = POLLOUT};
    bool ready = sys6(SYS_ppoll, (long)&request, 1, (long)&(struct timespec){0}, 0, 0, 0) != 0;
    return ready ? write_quietly(descriptor, bytes, length, -1) : -EAGAIN;
}

/* Opens a standard stream's file or terminal by the name that it had. A terminal that no longer
 * controls this process may have passed to another user. */
static long open_standard(const reltap_output *output)
{
    if (!output->standard || !*output->destination.name.path || LOAD(output->closed, RELAXED))
        return -EBADF;
    long file = sys_keep_descriptor(
        sys3(SYS_openat, AT_FDCWD, (long)output->destination.name.path, WRITING | O_WRONLY));
    if (file < 0 ||
        (kept_file_is(&output->file, (int)file) &&
         (S_ISREG(output->file.type) || sys3(SYS_ioctl, file, TIOCGSID, (long)&(pid_t){0}) == 0)))
        return file < 0 ? -EBADF : file;
    sys2(SYS_close, file, 0);
    return -EBADF;
}

/* A report on a signal is made with the others blocked, so a reader that has stalled must not keep
 * the process from ending. */
static int write_all(const reltap_output *output, int descriptor, const void *bytes, size_t length)
{
    enum { SECONDS = 3 };
    if (output->is_regular || (output->standard && S_ISREG(output->file.type)))
        return write_all_quietly(descriptor, bytes, length);
    uint32_t occasion = last_call_occasion();
    bool in_haste = occasion == RELTAP_LAST_FATAL || occasion == RELTAP_LAST_REQUEST;
    bool paced = output->flags & RELTAP_OUTPUT_REPORT && S_ISFIFO(output->file.type) &&
                 output->destination.name.place.rank >= 0;
    return write_lines_quietly(descriptor, bytes, length, in_haste ? SECONDS : 0, paced);
}

static int64_t write_now(reltap_output *output, const void *bytes, size_t length)
{
    kept_file_hold(&output->file);
    kept_file_hold(&output->redirection->file);
    int kept = find_descriptor(output);
    long descriptor = kept >= 0            ? kept
                      : can_reopen(output) ? open_path(output)
                                           : open_standard(output);
    long count = descriptor;
    if (descriptor >= 0 && output->flags & RELTAP_OUTPUT_NO_WAIT)
        count = write_without_waiting((int)descriptor, bytes, length);
    else if (descriptor >= 0 && (count = write_all(output, (int)descriptor, bytes, length)) == 0)
        count = (long)length;
    if (kept < 0 && descriptor >= 0)
        sys2(SYS_close, descriptor, 0);
    kept_file_release(&output->redirection->file);
    kept_file_release(&output->file);
    return count;
}

static int64_t gather(reltap_output *output, const void *bytes, size_t length)
{
    return report_add(&output->report, output->pool, bytes, length);
}

static int64_t gather_naming_rank(reltap_output *output, const char *text, size_t length)
{
    char buffer[32];
    struct text label = text_in(buffer, sizeof buffer);
    text_add(&label, "  rank ");
    text_number(&label, (uint64_t)output->destination.name.place.rank, 10, 1);
    text_add(&label, ":");
    for (const char *letter = text; letter < text + length; letter++) {
        size_t used = output->report.length;
        if (used && output->report.bytes[used - 1] == '\n' && (*letter == ' ' || *letter == '\n'))
            gather(output, label.bytes, label.length);
        gather(output, letter, 1);
    }
    return output->report.lost ? -ENOMEM : (int64_t)length;
}

static int64_t output_write(reltap_output *output, const void *bytes, uint64_t length)
{
    if (!output || (!bytes && length))
        return fail_with(EINVAL, "write: the output or the bytes are NULL");
    if (!length)
        return 0;
    bool gathers = output->flags & RELTAP_OUTPUT_REPORT && !LOAD(output->closed, RELAXED);
    bool names_rank = output->flags & RELTAP_OUTPUT_TEXT && output->standard &&
                      output->destination.name.place.rank >= 0;
    int64_t count = !gathers     ? write_now(output, bytes, length)
                    : names_rank ? gather_naming_rank(output, bytes, length)
                                 : gather(output, bytes, length);
    return count < 0 ? fail_with((int)-count, "the output cannot be written") : count;
}

__attribute__((format(printf, 2, 3))) static int64_t output_print(reltap_output *output,
                                                                  const char *format, ...)
{
    if (!output || !format)
        return fail_with(EINVAL, "print: the output or the format is NULL");
    char line[512], *text = line;
    int saved_errno = errno;
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(line, sizeof line, format, arguments);
    if (length >= (int)sizeof line && (text = memory_allocate(output->pool, (size_t)length + 1)))
        vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    va_end(arguments);
    errno = saved_errno;
    if (!text && output->flags & RELTAP_OUTPUT_REPORT)
        output->report.lost = true;
    int64_t count = length >= 0 && text ? output_write(output, text, (size_t)length)
                                        : fail_with(ENOMEM, "print: the text cannot be formatted");
    if (text != line)
        memory_free(output->pool, text);
    return count;
}

/* To a device, a FIFO or a descriptor's name. */
static long send_to_stream(reltap_output *output)
{
    long file = open_path(output);
    if (file < 0)
        return file;
    long status = write_all(output, (int)file, output->report.bytes, output->report.length);
    sys2(SYS_close, file, 0);
    return status;
}

/* Those that lead to a file. Other processes may be making them too, and a failure shows when the
 * file is opened. */
static void make_folders(const char *file)
{
    char path[PATH_MAX];
    char *end = stpcpy(path, file);
    if (!(end = memrchr(path, '/', (size_t)(end - path))))
        return;
    end[1] = '\0';
    if (sys3(SYS_faccessat, AT_FDCWD, (long)path, F_OK) == 0)
        return;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        sys3(SYS_mkdirat, AT_FDCWD, (long)path, 0777);
    }
}

static int output_send(reltap_output *output)
{
    if (!output || !(output->flags & RELTAP_OUTPUT_REPORT))
        return fail_with(EINVAL, "send: the output is not a report");
    if (LOAD(output->closed, RELAXED))
        return fail_with(EBADF, "send: the plugin has been closed");
    if (output->is_regular && output->flags & RELTAP_OUTPUT_MAKE_FOLDERS)
        make_folders(output->destination.name.path);
    long status =
        output->report.lost  ? -ENOMEM
        : output->is_regular ? report_write(&output->report, output->pool, &output->destination)
        : output->standard   ? write_now(output, output->report.bytes, output->report.length)
                             : send_to_stream(output);
    report_clear(&output->report);
    if (status >= 0)
        return 0;
    if (last_call_occasion() == RELTAP_LAST_CHECKPOINT) /* the last report will tell */
        return fail_with((int)-status, "send: a checkpoint cannot be written");
    int saved_errno = errno;
    const reltap_session *session = output->owned.session;
    fail((int)-status, "%s cannot write %s: %s", session->name,
         output->standard ? "its report" : output->destination.name.path, error_text((int)-status));
    /* Standard error's descriptor may be the program's own file by now. */
    if (output->standard != STDERR_FILENO || status == -ENOMEM)
        session_log(session, RELTAP_LOG_ERROR, "%s", reltap_error());
    errno = saved_errno;
    return (int)status;
}

static int output_get_info(reltap_output *output, reltap_output_info *info)
{
    if (!output)
        return fail_with(EINVAL, "get_info: the output is NULL");
    const struct rank_info *place = &output->destination.name.place;
    reltap_output_info now = {.size = sizeof now,
                              .rank = place->rank,
                              .job = *place->job ? place->job : NULL,
                              .step = *place->step ? place->step : NULL,
                              .ranks = place->size,
                              .host = output->destination.name.host,
                              .path = output->standard ? NULL : output->destination.name.path,
                              .run = output->run.name};
    now.descriptor = output->flags & RELTAP_OUTPUT_REPORT ? -1 : find_descriptor(output);
    now.openings = LOAD(output->openings, RELAXED);
    now.is_file = can_reopen(output) && S_ISREG(LOAD(output->file.type, RELAXED));
    return struct_write(info, &now, sizeof now);
}

static const char *output_stamp(reltap_output *output, uint64_t weight)
{
    bool stamps = output && output->is_regular && output->flags & RELTAP_OUTPUT_REPORT;
    return stamps ? report_stamp(&output->report, &output->run, weight) : NULL;
}

static int output_checkpoint(reltap_output *output, uint32_t kind)
{
    if (!output || !(output->flags & RELTAP_OUTPUT_REPORT) || kind > RELTAP_CHECKPOINT_NUMBERED)
        return fail_with(EINVAL, "checkpoint: the output is not a report, or the kind is unknown");
    if (LOAD(output->closed, RELAXED))
        return fail_with(EBADF, "checkpoint: the plugin has been closed");
    if (!output->is_regular && kind != RELTAP_CHECKPOINT_NUMBERED)
        return 0;
    return report_checkpoint(&output->report, output->owned.session->plugin, kind) ? 0 : -EAGAIN;
}

void outputs_keep(reltap_output *first, uid_t user)
{
    for (reltap_output *output = first; output; output = output->next) {
        if (!can_reopen(output))
            continue;
        if (!(output->flags & RELTAP_OUTPUT_REPORT)) /* a daemon closes every descriptor first */
            find_descriptor(output);
        destination_keep(&output->destination, user, output->is_regular);
    }
}

/* A child lets go of a standard stream that is no regular file, for a daemon that held a pipe open
 * would hang its reader. A log stays in its parent's file if it cannot have one of its own. */
static void on_fork(const reltap_event *event, void *data)
{
    reltap_output *output = data;
    if (event->cause != RELTAP_CAUSE_FORK_CHILD)
        return;
    output->process = getpid();
    output->opening = false;
    kept_file_after_fork(&output->file);
    kept_file_after_fork(&output->redirection->file);
    /* Another thread may have been growing the report. */
    report_begin(&output->report, &output->run, &output->destination.name.place);
    destination_after_fork(&output->destination);
    if (output->standard && !S_ISREG(output->file.type))
        kept_file_close(&output->file);
    if (!(output->flags & RELTAP_OUTPUT_REPORT) && can_reopen(output) &&
        output->destination.name.has_pid)
        keep_path(output);
}

/* Many programs close the standard streams in an exit handler, so a copy is kept. Some close the
 * copy too, so a file's or terminal's name is kept as well. A stream that must not wait is opened
 * anew, to have flags of its own. */
static void keep_standard(reltap_output *output)
{
    char path[] = "/proc/thread-self/fd/N";
    *strchr(path, 'N') = (char)('0' + output->standard);
    kept_file_copy(&output->file, output->standard);
    bool is_terminal = S_ISCHR(output->file.type) && isatty(output->standard);
    if (is_terminal || S_ISREG(output->file.type))
        sys6(SYS_readlinkat, AT_FDCWD, (long)path, (long)output->destination.name.path,
             PATH_MAX - 1, 0, 0);
    if (!(output->flags & RELTAP_OUTPUT_NO_WAIT) || (!S_ISFIFO(output->file.type) && !is_terminal))
        return;
    long again =
        sys3(SYS_openat, AT_FDCWD, (long)path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (again >= 0) {
        kept_file_copy(&output->file, (int)again);
        sys2(SYS_close, again, 0);
    }
}

/* Better to hear of a bad name now than when the job is over. `path` is left as what is at fault.
 */
static int check_writable(char *path)
{
    struct stat about;
    if (stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        return -EISDIR;
    int status = access(path, W_OK) == 0 ? 0 : -errno;
    char *slash = strrchr(path, '/');
    if (status != -ENOENT || !slash)
        return status;
    slash[1] = '\0';
    return access(path, W_OK | X_OK) == 0 ? 0 : -errno;
}

static int open_named(reltap_output *output)
{
    struct stat about;
    output->is_regular =
        !output->destination.name.is_stream &&
        (stat(output->destination.name.path, &about) != 0 || S_ISREG(about.st_mode));
    char *path = output->destination.name.path;
    int status = output->flags & RELTAP_OUTPUT_REPORT ? check_writable(path) : keep_path(output);
    if (status == -EACCES && output->flags & RELTAP_OUTPUT_REPORT) {
        /* As in a program that was started after a change of user. */
        file_name_expand(&output->destination.name);
        status = destination_find_spare(&output->destination) ? 0 : check_writable(path);
    }
    if (status < 0)
        return fail(-status, "cannot write to %s: %s", output->destination.name.path,
                    strerror(-status));
    return file_name_expand(&output->destination.name);
}

static void end_output(struct owned *owned)
{
    reltap_output *output = CONTAINER(owned, reltap_output, owned);
    STORE(output->closed, true, SEQ_CST);
    kept_file_close(&output->file);
    destination_close(&output->destination);
}

/* Go ends by a system call of its own. */
static void warn_if_no_end_is_heard(const reltap_output *output)
{
    patcher_lock();
    const struct object *program = objects_first();
    bool is_go = program && segments_have_note(&program->segments, "Go");
    patcher_unlock();
    const reltap_session *session = output->owned.session;
    if (is_go && output->run.is_preloaded && output->flags & RELTAP_OUTPUT_REPORT &&
        !output->is_regular && redirection_descriptor(output->redirection) < 0)
        session_log(session, RELTAP_LOG_WARNING,
                    "%s cannot report when a Go program ends: give file=, which is written as it "
                    "runs, or signal=",
                    session->name);
}

static int output_open(reltap_session *session, const char *name, uint32_t flags,
                       reltap_output **opened)
{
    reltap_pool *pool;
    int status = service_open(session, opened, &pool);
    if (status < 0)
        return status;
    if (flags &&
        (flags & ~(RELTAP_OUTPUT_TEXT | RELTAP_OUTPUT_MAKE_FOLDERS)) != RELTAP_OUTPUT_REPORT &&
        flags != RELTAP_OUTPUT_NO_WAIT)
        return fail(EINVAL, "an output cannot have the reltap_output_flag bits %#x", flags);
    reltap_output *output = memory_allocate(pool, sizeof *output);
    if (!output)
        return fail_with(ENOMEM, "no memory for an output");
    output->pool = pool;
    output->redirection = session->plugin->redirection;
    output->flags = flags;
    output->standard = file_name_standard(name);
    output->process = getpid();
    output->file.descriptor = -1;
    destination_init(&output->destination);
    run_find(&output->run);
    patcher_lock();
    status = file_name_init(&output->destination.name, output->standard ? NULL : name,
                            output->redirection->folder);
    patcher_unlock();
    if (status == 0 && output->standard)
        keep_standard(output);
    else if (flags & RELTAP_OUTPUT_MAKE_FOLDERS)
        output->is_regular = true;
    else if (status == 0)
        status = open_named(output);
    if (status < 0) {
        destination_close(&output->destination);
        memory_free(pool, output);
        return status;
    }
    report_begin(&output->report, &output->run, &output->destination.name.place);
    session_own(session, &output->owned, end_output);
    while (!CAS(session->plugin->outputs, &output->next, output))
        ;
    /* First, so that the plugin's own FORK callback finds the child's file. */
    reltap_subscribe_options options = {.size = sizeof options,
                                        .events = RELTAP_EVENT_FORK,
                                        .priority = INT32_MIN,
                                        .callback = on_fork,
                                        .data = output};
    status = reltap_subscribe(session, &options, NULL);
    if (status < 0 || (status = last_call_when_stopped(session->plugin)) < 0)
        return status;
    warn_if_no_end_is_heard(output);
    *opened = output;
    return 0;
}

const reltap_output_service OUTPUT_SERVICE = {
    .size = sizeof OUTPUT_SERVICE,
    .open = output_open,
    .write = output_write,
    .print = output_print,
    .send = output_send,
    .get_info = output_get_info,
};

const reltap_reports_service REPORTS_SERVICE = {
    .size = sizeof REPORTS_SERVICE,
    .stamp = output_stamp,
    .checkpoint = output_checkpoint,
};

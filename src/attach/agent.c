/* Loads and unloads plugins on behalf of `patch-audit attach` and `detach`.
 *
 * The thread that patch-audit borrows may hold any of the program's locks, so the work is done on a
 * thread of our own, which can wait for them like any other. */
#include "attach/protocol.h"
#include "base/helper_thread.h"
#include "base/sys.h"
#include "base/write.h"

#include <errno.h>
#include <fcntl.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* The plugins of one `patch-audit attach`. */
struct attachment {
    struct attachment *next;
    uint64_t serial;
    reltap_session *session;
    char names[ANSWER_TEXT_MAX];
};

RELTAP_API struct agent_mailbox AGENT_MAILBOX;
static struct agent_answer *const answer = &AGENT_MAILBOX.answer;

/* The id of this process while a request is under way, so that a forked child starts out idle.
 * Whoever set it owns the mailbox and the next two variables. */
static pid_t busy;
static struct agent_request request;
static struct attachment *attachments;

static __thread bool serving;

static void add_line(char text[ANSWER_TEXT_MAX], const char *line)
{
    size_t used = strlen(text);
    snprintf(text + used, ANSWER_TEXT_MAX - used, "%s\n", line);
}

static void on_log(uint32_t level, const char *message, void *data)
{
    if (serving)
        add_line(answer->warnings, message);
    else
        write_error_line("reltap: ", message);
}

static void note_name(const reltap_plugin_info *info, void *names)
{
    if (info->name)
        add_line(names, info->name);
}

static int start_plugins(struct attachment *attachment)
{
    reltap_session_options options = {.size = sizeof options, .name = "attach", .log = on_log};
    int status = reltap_open(&options, &attachment->session);
    if (!status)
        status = reltap_set_output(attachment->session, request.output,
                                   *request.text ? request.text : NULL);
    for (const char *spec = request.text; !status && *(spec += strlen(spec) + 1);) {
        reltap_inspect_plugin(spec, note_name, attachment->names);
        status = reltap_load_plugin(attachment->session, spec, NULL);
    }
    return status;
}

static int load(void)
{
    struct attachment *attachment = calloc(1, sizeof *attachment);
    int status =
        attachment ? start_plugins(attachment) : reltap_set_error(-ENOMEM, "out of memory");
    snprintf(answer->text, sizeof answer->text, "%s",
             attachment && !status ? attachment->names : reltap_error());
    if (attachment && !status) {
        attachment->serial = request.serial;
        attachment->next = attachments;
        attachments = attachment;
        AGENT_MAILBOX.attachments++;
    } else if (attachment) {
        reltap_close(attachment->session);
        free(attachment);
    }
    return status;
}

static int unload(void)
{
    for (struct attachment **link = &attachments, *attachment; (attachment = *link);) {
        if (request.attachment && request.attachment != attachment->serial) {
            link = &attachment->next;
            continue;
        }
        *link = attachment->next;
        AGENT_MAILBOX.attachments--;
        if (request.output >= 0)
            reltap_set_output(attachment->session, request.output, NULL);
        reltap_close(attachment->session);
        add_line(answer->text, attachment->names);
        free(attachment);
    }
    return 0;
}

static void *serve(void *unused)
{
    serving = true;
    answer->serial = 0;
    answer->text[0] = answer->warnings[0] = '\0';
    answer->status = request.operation == AGENT_LOAD ? load() : unload();
    if (request.output >= 0)
        close(request.output);
    STORE(answer->serial, request.serial, RELEASE);
    STORE(busy, 0, RELEASE);
    return NULL;
}

/* While the borrowed thread waits, a program of one thread cannot fork or exit under the work. It
 * waits only briefly, because it may hold a lock that the work needs. */
static void wait_briefly(pthread_t thread)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (pthread_timedjoin_np(thread, NULL, &limit) != 0)
        pthread_detach(thread);
    pthread_setcancelstate(cancel_state, NULL);
}

static int start_serving(const struct agent_request *given)
{
    pid_t self = getpid();
    if (__atomic_exchange_n(&busy, self, __ATOMIC_ACQUIRE) == self)
        return -EBUSY;
    request = *given;
    pthread_t thread;
    int status = helper_thread_start(&thread, "reltap/attach", serve, NULL);
    if (status < 0)
        STORE(busy, 0, RELEASE);
    else
        wait_briefly(thread);
    return status;
}

static int open_output(void)
{
    long file = sys_keep_descriptor(sys2(SYS_memfd_create, (long)"reltap-output", MFD_CLOEXEC));
    if (file >= 0)
        sys3(SYS_fcntl, file, F_SETFL, O_APPEND);
    return (int)file;
}

static void submit(struct agent_request *given)
{
    int saved = errno;
    given->result = given->operation == AGENT_OPEN_OUTPUT ? open_output() : start_serving(given);
    if (given->result < 0 && given->output >= 0)
        sys2(SYS_close, given->output, 0);
    errno = saved;
}

__attribute__((constructor)) static void open_mailbox(void)
{
    STORE(AGENT_MAILBOX.submit, &submit, RELEASE);
}

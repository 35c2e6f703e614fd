#include "audit/attach/request.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/attach/borrow.h"

enum { ANSWER_SECONDS = 20 };

/* Ends the borrowing of a thread whose last call ended as `end`, and says what went wrong. */
static char *give_back(struct thread *thread, enum call_end end)
{
    if (end == CALL_LOST)
        return copy_string("it exited, or ran another program, while we were at work in it");
    if (end == CALL_STUCK) {
        thread_leave(thread);
        return format_string("its thread %d waits for a lock on our behalf, and will go back to "
                             "its own work once it has had it",
                             thread->id);
    }
    thread_release(thread);
    return end == CALL_CRASHED ? copy_string("our call crashed in it, and was abandoned; its heap "
                                             "may have been damaged before")
                               : NULL;
}

/* dlopen begins by taking the loader's lock, and until it has that there is nothing to undo. */
static bool has_not_begun(struct target *target, const struct thread *thread)
{
    return thread->stuck_in.number == SYS_futex &&
           thread->stuck_in.arguments[0] - target->loader_state < target->loader_state_size &&
           !target_loader_is_held_by(target, thread_read_status(thread->id).inner_id);
}

/* A thread-local variable of libc's that dlopen would change. */
struct kept {
    uint64_t address, value;
    size_t size;
};

static struct kept keep(struct target *target, const struct thread *thread, const char *name,
                        size_t size)
{
    uint64_t thread_pointer = cpu_thread_pointer(thread->id, &thread->general);
    struct kept kept = {target_thread_local(target, name, thread_pointer), 0, size};
    if (!kept.address || !tracee_read(thread->id, kept.address, &kept.value, size))
        kept.size = 0;
    return kept;
}

static void put_back(const struct thread *thread, const struct kept *kept)
{
    tracee_write(thread->id, kept->address, &kept->value, kept->size);
}

/* What dlerror would say, from the record whose address is at `variable`; NULL after a success. */
static char *loader_message(struct target *target, uint64_t variable)
{
    struct process *process = &target->process;
    uint64_t record = variable ? process_word(process, variable) : 0, texts[2];
    if (!record || !process_read(process, record, texts, sizeof texts))
        return NULL;
    char *file = process_string(process, texts[0]), *cause = process_string(process, texts[1]);
    char *message = format_string("its loader refuses %s: %s", file, cause);
    free(file);
    free(cause);
    return message;
}

static char *call_dlopen(struct target *target, struct thread *thread, const char *path)
{
    /* Before glibc 2.34 dlopen is in libdl, which few programs load, but libc has its own. */
    const uint64_t as_dlopen = 0x80000000;
    uint64_t function = object_symbol(target->libc, "__libc_dlopen_mode");
    uint64_t mode = RTLD_NOW | (function ? as_dlopen : 0);
    function = function ? function : object_symbol(target->libc, "dlopen");
    if (!function || !tracee_write(thread->id, thread->data, path, strlen(path) + 1)) {
        thread_release(thread);
        return copy_string("dlopen cannot be called in it");
    }
    struct kept error_number = keep(target, thread, "errno", sizeof(int));
    struct kept last_error = keep(target, thread, "__libc_dlerror_result", sizeof(void *));
    /* Or dlopen would free the message that the program may be about to use. */
    put_back(thread, &(struct kept){last_error.address, 0, last_error.size});

    enum call_end end = thread_call(thread, function, thread->data, mode);
    char *message = NULL;
    if (end == CALL_STUCK && has_not_begun(target, thread)) {
        message = copy_string("no safe moment came: another of its threads stays inside the "
                              "loader; try again later");
        end = CALL_RETURNED;
    } else if (end == CALL_STUCK) {
        end = thread_continue_call(thread);
    }
    if (end == CALL_RETURNED && !message)
        message = loader_message(target, last_error.address);
    if (end == CALL_RETURNED || end == CALL_CRASHED) {
        put_back(thread, &error_number);
        put_back(thread, &last_error);
    }
    char *failure = give_back(thread, end);
    return failure ? failure : message;
}

char *agent_install(struct target *target, const char *path)
{
    if (target->mailbox)
        return NULL;
    struct thread thread;
    char *failure = target_lacks(target, path);
    if (failure || (failure = borrow_some_thread(target, &thread, strlen(path) + 1)) ||
        (failure = call_dlopen(target, &thread, path)))
        return failure;
    pid_t pid = target->process.pid;
    target_close(target);
    failure = target_open(target, pid);
    if (failure || target->mailbox)
        return failure;
    return format_string("its loader refuses %s; can its user read that file, and is its glibc as "
                         "new as the one that reltap was built with?",
                         path);
}

static bool read_mailbox(struct target *target, size_t offset, void *to, size_t size)
{
    return target->mailbox && process_read(&target->process, target->mailbox + offset, to, size);
}

uint64_t agent_attachments(struct target *target)
{
    uint64_t count = 0;
    read_mailbox(target, offsetof(struct agent_mailbox, attachments), &count, sizeof count);
    return count;
}

/* Has the borrowed thread call `submit`, and reads the request's `result` back. */
static enum call_end submit(struct target *target, struct thread *thread,
                            struct agent_request *request)
{
    uint64_t function = 0;
    read_mailbox(target, offsetof(struct agent_mailbox, submit), &function, sizeof function);
    request->result = -EBUSY;
    if (!function || !tracee_write(thread->id, thread->data, request, sizeof *request))
        return CALL_RETURNED;
    enum call_end end = thread_call(thread, function, thread->data, 0);
    if (end == CALL_STUCK)
        end = thread_continue_call(thread);
    tracee_read(thread->id, thread->data + offsetof(struct agent_request, result), &request->result,
                sizeof request->result);
    return end;
}

/* With no output to be had, as when the target has run out of descriptors, the plugins print to its
 * standard error. */
static enum call_end open_output(struct target *target, struct thread *thread, int *theirs,
                                 int *ours)
{
    struct agent_request request = {.operation = AGENT_OPEN_OUTPUT, .output = -1};
    enum call_end end = submit(target, thread, &request);
    if (end == CALL_RETURNED && request.result >= 0) {
        char *path = format_string("/proc/%d/fd/%d", thread->id, request.result);
        *theirs = request.result;
        *ours = open(path, O_RDWR | O_CLOEXEC);
        free(path);
    }
    return end;
}

static char *await_answer(struct target *target, uint64_t serial, struct agent_answer *answer)
{
    const size_t at = offsetof(struct agent_mailbox, answer);
    for (double deadline = seconds_now() + ANSWER_SECONDS; seconds_now() < deadline; usleep(1000)) {
        if (!read_mailbox(target, at, &answer->serial, sizeof answer->serial))
            return copy_string("it exited, or ran another program, before it had answered");
        if (answer->serial == serial && read_mailbox(target, at, answer, sizeof *answer)) {
            answer->text[ANSWER_TEXT_MAX - 1] = answer->warnings[ANSWER_TEXT_MAX - 1] = '\0';
            return answer->status < 0 ? copy_string(answer->text) : NULL;
        }
    }
    return format_string("it has not answered in %d seconds, and may still do as it was asked; "
                         "'patch-audit pid' shows its plugins",
                         ANSWER_SECONDS);
}

char *agent_ask(struct target *target, struct agent_request *request, int *output,
                struct agent_answer *answer)
{
    struct thread thread;
    char *failure = borrow_some_thread(target, &thread, sizeof *request);
    if (failure)
        return failure;
    request->output = -1;
    enum call_end end =
        output ? open_output(target, &thread, &request->output, output) : CALL_RETURNED;
    if (end == CALL_RETURNED)
        end = submit(target, &thread, request);
    if ((failure = give_back(&thread, end)))
        return failure;
    if (request->result == -EBUSY)
        return copy_string("it is still serving an earlier attach or detach; try again later");
    if (request->result < 0)
        return format_string("it cannot start a thread: %s", strerror(-request->result));
    return await_answer(target, request->serial, answer);
}

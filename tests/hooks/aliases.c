/* Hooks by name do what was meant: they take a function's aliases, and a mistyped name is told. */
#include "callees.h"
#include "harness/listener.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Calls a name as a program that imports it would. */
#define CALL(name, ...) ((long (*)(long, ...))find(RTLD_DEFAULT, name))(__VA_ARGS__)

static bool by_signature;
static unsigned words;
static long seen[7];
static const void *caller_seen;
static int calls;
static void (*change)(long *arguments);

static long typed(long a, long b, long c, long d, long e, long f, long g, long h)
{
    long all[] = {a, b, c, d, e, f, g, h};
    const reltap_link *link = (const reltap_link *)all[words];
    caller_seen = (const void *)all[words + 1];
    memcpy(seen, all, sizeof seen);
    calls++;
    if (change)
        change(all);
    for (size_t i = words; i < COUNT(all); i++)
        all[i] = 0; /* what a hook does not pass is lost */
    return ((long (*)(long, ...))link->next)(all[0], all[1], all[2], all[3], all[4], all[5],
                                             all[6]);
}

static void before(reltap_call *call, void *data)
{
    caller_seen = call->caller;
    memcpy(seen, call->arguments, call->count * sizeof *seen);
    calls++;
    if (change)
        change((long *)call->arguments);
}

static reltap_hook *hook(const char *name, unsigned count)
{
    char signature[128];
    snprintf(signature, sizeof signature, "long %s(long%.*s)", name, 5 * ((int)count - 1),
             ",long,long,long,long,long");
    const reltap_signature_options options = {.size = sizeof options,
                                              .signature = signature,
                                              .before = before,
                                              .flags = RELTAP_HOOK_ALIASES};
    reltap_hook *made = NULL;
    words = count;
    if (!by_signature)
        return add_hook((reltap_hook_options){.symbol = name,
                                              .function = (reltap_function)typed,
                                              .words = count,
                                              .flags = RELTAP_HOOK_ALIASES});
    assert_ok(reltap_add_signature_hook(session(), &options, &made));
    return made;
}

static void open_takes_its_large_and_fortified_forms(void)
{
    static const char *const names[] = {"open", "open64", "__open_2", "__open64_2"};
    static const char path[] = "/dev/null";
    for (size_t asked = 0; asked < 2; asked++) {
        reltap_hook *made = hook(names[asked], 3);
        calls = 0;
        for (size_t i = 0; i < COUNT(names); i++) {
            assert_true((int)CALL(names[i], (long)path, (long)O_WRONLY, i < 2 ? 0L : 99L) > 2);
            assert_true(seen[0] == (long)path && seen[1] == O_WRONLY && seen[2] == 0);
            assert_string_equal(file_at(caller_seen), "test_hooks_aliases");
        }
        assert_int_equal(calls, COUNT(names));
        assert_ok(reltap_remove_hook(made));
    }
    assert_int_equal(statistics().relocations, 0);
}

static void add_creation(long *arguments)
{
    arguments[2] |= O_CREAT;
    arguments[3] = 0604;
}

static void a_hook_may_add_a_mode_to_a_fortified_open(void)
{
    struct stat status;
    int folder = open(scratch_dir(), O_PATH);
    umask(0);
    hook("openat", 4);
    change = add_creation;
    for (int again = 0; again < 2; again++) {
        assert_int_equal(fstat((int)CALL("__openat_2", folder, "new", (long)O_RDWR), &status), 0);
        assert_int_equal(status.st_mode & 0777, 0604);
    }
    assert_int_equal(unlinkat(folder, "new", 0), 0);
}

static void a_checked_call_looks_plain_wherever_its_size_stands(void)
{
    int ends[2];
    char text[PATH_MAX] = "";
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(write(ends[1], "abcdefgh\n", 9), 9);
    FILE *stream = fdopen(ends[0], "r");

    hook("read", 3);
    assert_int_equal(CALL("__read_chk", ends[0], text, 1L, 64L), 1);
    assert_true(text[0] == 'a' && seen[2] == 1);
    hook("recv", 4);
    assert_int_equal(CALL("__recv_chk", ends[0], text, 2L, 64L, (long)MSG_PEEK), 2);
    assert_true(text[0] == 'b' && seen[3] == MSG_PEEK);
    hook("recvfrom", 6);
    socklen_t length = 64;
    assert_int_equal(CALL("__recvfrom_chk", ends[0], text, 2L, 64L, 0L, text + 64, &length), 2);
    assert_true(text[0] == 'b' && seen[5] == (long)&length && length < 64);
    hook("poll", 3);
    assert_int_equal(
        (int)CALL("__poll_chk", (long)&(struct pollfd){ends[0], POLLIN, 0}, 1L, 0L, 8L), 1);
    hook("fread", 4);
    assert_int_equal(CALL("__fread_chk", (long)text, 64L, 1L, 2L, stream), 2);
    assert_true(text[0] == 'd' && seen[1] == 1 && seen[2] == 2 && seen[3] == (long)stream);
    hook("fgets", 3);
    assert_int_equal(CALL("__fgets_chk", (long)text, 64L, 10L, stream), (long)text);
    assert_string_equal(text, "fgh\n");
    assert_int_equal(calls, 6);
}

static void an_old_programs_stat_looks_plain(void)
{
    struct stat status = {0};
    hook("stat", 2);
#if defined(__x86_64__)
    void *old = dlvsym(RTLD_DEFAULT, "__xstat64", "GLIBC_2.2.5");
#elif defined(__aarch64__)
    void *old = dlvsym(RTLD_DEFAULT, "__xstat64", "GLIBC_2.17");
#endif
    assert_int_equal(((int (*)(int, const char *, struct stat *))old)(0, "/", &status), 0);
    assert_true(S_ISDIR(status.st_mode) && calls == 1 && seen[1] == (long)&status);
}

static void assert_aborts(const char *name, long a, long b, long c, long d)
{
    int status;
    pid_t child = fork();
    if (!child) {
        signal(SIGABRT, SIG_DFL);
        close(STDERR_FILENO);
        CALL(name, a, b, c, d);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void a_call_that_libc_would_stop_is_still_stopped(void)
{
    char text[64];
    hook("read", 3);
    assert_aborts("__read_chk", -1, (long)text, 9, 8);
    hook("strcpy", 2);
    assert_aborts("__strcpy_chk", (long)text, (long)"four", 4, 0);
    hook("open", 3);
    assert_aborts("__open_2", (long)"/dev/null", O_CREAT, 0, 0);
}

static long size_seen;

static long on_checked(long file, long buffer, long count, long size, const reltap_link *link)
{
    size_seen = size;
    return ((long (*)(long, long, long, long))link->next)(file, buffer, count, size);
}

static void a_hook_on_the_alias_itself_keeps_its_own_arguments(void)
{
    char text[8];
    int file = open("/dev/zero", O_RDONLY);
    hook_typed("__read_chk", on_checked, 4);
    reltap_hook *plain = hook("read", 3);
    assert_int_equal(CALL("__read_chk", file, text, 2L, 8L), 2);
    assert_true(size_seen == 8 && calls == 1);
    assert_ok(reltap_remove_hook(plain));
    assert_int_equal(CALL("__read_chk", file, text, 2L, 7L), 2);
    assert_true(size_seen == 7 && calls == 1);
}

static char warnings[1024];

static void keep_warning(uint32_t level, const char *message, void *data)
{
    size_t used = strlen(warnings);
    snprintf(warnings + used, sizeof warnings - used, "%s\n", message);
}

static void a_name_that_nothing_defines_draws_one_warning(void)
{
    static const struct {
        const char *name;
        uint32_t flags;
    } hooks[] = {{"idnetity", 0},
                 {"idnetity", 0},
                 {"identity", 0},
                 {"zzzzzzzzzzzz", 0},
                 {"unlink", 0},
                 {"ftok", 0},
                 {"fsetpos", RELTAP_HOOK_ALIASES},
                 {"yyyy", RELTAP_HOOK_OPTIONAL}};
    const reltap_session_options logging = {.size = sizeof logging, .log = keep_warning};
    reltap_session *opened;
    assert_ok(reltap_open(&logging, &opened));
    for (size_t i = 0; i < COUNT(hooks); i++) {
        const reltap_hook_options options = {.size = sizeof options,
                                             .symbol = hooks[i].name,
                                             .function = (reltap_function)typed,
                                             .words = words = 1,
                                             .flags = hooks[i].flags};
        assert_ok(reltap_add_hook(opened, &options, NULL));
    }
    assert_int_equal(identity(1), 1);
    assert_true(find(RTLD_DEFAULT, "fsetpos64") && find(RTLD_DEFAULT, "unlink"));
    assert_string_equal(warnings, "");
    assert_ok(reltap_close(opened));
    assert_string_equal(warnings, "no loaded object defines zzzzzzzzzzzz, so its hook saw no call\n"
                                  "no loaded object defines idnetity, so its hook saw no call\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(open_takes_its_large_and_fortified_forms),
        isolated(a_hook_may_add_a_mode_to_a_fortified_open),
        isolated(a_checked_call_looks_plain_wherever_its_size_stands),
        isolated(an_old_programs_stat_looks_plain),
        isolated(a_call_that_libc_would_stop_is_still_stopped),
        isolated(a_hook_on_the_alias_itself_keeps_its_own_arguments),
    };
    const struct CMUnitTest names[] = {isolated(a_name_that_nothing_defines_draws_one_warning)};
    scratch_dir();
    int failed = cmocka_run_group_tests_name("typed", tests, NULL, NULL);
    by_signature = true;
    failed += cmocka_run_group_tests_name("by signature", tests, NULL, NULL);
    return failed + cmocka_run_group_tests(names, NULL, NULL);
}

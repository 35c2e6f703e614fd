/* Chains that change under running calls, for any number of rounds and of names. */
#include "callees.h"
#include "harness/listener.h"
#include "monitor/denial.h"
#include "names.h"

#include <malloc.h>
#include <sys/wait.h>

typedef int (*int_fn)(int);

/* ---- Changes that are made while a call waits inside a hook ---- */

enum { TOOLS = 6, DEEPEST = 3 };

static struct tool {
    reltap_hook *hook;
    int seen[DEEPEST];   /* by the depth of the call, which is its argument */
    bool stood[DEEPEST]; /* it has been in since that call began */
} tools[TOOLS];

static void (*meanwhile)(struct tool *tool, int depth);
static unsigned seed;

/* It reads its way on either before the pause or after, as hooks do. */
static int visit(int depth, const reltap_link *link)
{
    struct tool *tool = link->data;
    reltap_function early = rand_r(&seed) % 2 ? link->next : NULL;
    tool->seen[depth]++;
    meanwhile(tool, depth);
    return ((int_fn)(early ? early : link->next))(depth);
}

static void put_in(struct tool *tool, int32_t priority)
{
    tool->hook = add_hook((reltap_hook_options){.priority = priority,
                                                .symbol = "identity",
                                                .function = (reltap_function)visit,
                                                .words = 1,
                                                .data = tool});
}

static void take_out(struct tool *tool)
{
    assert_ok(reltap_remove_hook(tool->hook));
    tool->hook = NULL;
    memset(tool->stood, 0, sizeof tool->stood);
}

static void call_and_check(int depth)
{
    for (struct tool *tool = tools; tool < tools + TOOLS; tool++) {
        tool->seen[depth] = 0;
        tool->stood[depth] = tool->hook;
    }
    assert_int_equal(identity(depth), depth);
    for (const struct tool *tool = tools; tool < tools + TOOLS; tool++)
        if (tool->stood[depth])
            assert_int_equal(tool->seen[depth], 1);
}

static int changes_left;

static void change_at_random(struct tool *unused, int depth)
{
    for (int changes = rand_r(&seed) % 4 ? 0 : rand_r(&seed) % 30; changes-- && changes_left > 0;) {
        /* The first tools change most, so that the last often stand. */
        struct tool *tool = &tools[rand_r(&seed) % (1 + rand_r(&seed) % TOOLS)];
        changes_left--;
        if (tool->hook)
            take_out(tool);
        else
            put_in(tool, rand_r(&seed) % 3);
    }
    if (depth + 1 < DEEPEST && changes_left > 0 && rand_r(&seed) % 8 == 0)
        call_and_check(depth + 1);
}

static void a_standing_hook_sees_each_call_once_whatever_changes(void)
{
    meanwhile = change_at_random;
    hook_typed("negate_narrow", visit, 1); /* keeps the patcher running */
    for (changes_left = EMULATED ? 3000 : 20000; changes_left > 0;) {
        change_at_random(NULL, DEEPEST);
        call_and_check(0);
    }
}

static struct tool *pausing;
static int32_t new_priority;

static void put_first_back(struct tool *tool, int depth)
{
    if (tool != pausing)
        return;
    pausing = NULL;
    for (int round = 0; round < 20; round++) {
        take_out(&tools[0]);
        put_in(&tools[0], new_priority);
    }
}

static void a_hook_that_is_put_back_does_not_see_a_call_again(void)
{
    meanwhile = put_first_back;
    for (int trial = 0; trial < 18; trial++) {
        for (int i = 0; i < 3; i++)
            put_in(&tools[i], 0);
        pausing = &tools[trial % 3];
        new_priority = trial / 3 % 3 - 1;
        call_and_check(0);
        assert_int_equal(tools[0].seen[0], 1);
        call_and_check(0);
        close_session();
    }
}

/* ---- Rounds ---- */

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(reltap_function));
}

static reltap_function ways_on[4000];
static size_t way_count;

static int note_way_on(int x, const reltap_link *link)
{
    ways_on[way_count++] = link->next;
    return ((int_fn)link->next)(x);
}

static void stacked_hooks_with_new_data_each_round_need_no_more_stubs_or_memory(void)
{
    reltap_hook *hooks[2] = {0};
    size_t used = 0;
    for (size_t round = 0; way_count + 2 <= COUNT(ways_on); round++) {
        assert_ok(reltap_remove_hook(hooks[round % 2]));
        hooks[round % 2] = add_hook((reltap_hook_options){.symbol = "identity",
                                                          .function = (reltap_function)note_way_on,
                                                          .words = 1,
                                                          .data = (void *)round});
        assert_int_equal(identity(1), 1);
        used = round == 100 ? mallinfo2().uordblks : used;
    }
    assert_true(mallinfo2().uordblks <= used + 4 * KIB);
    qsort(ways_on, way_count, sizeof *ways_on, compare);
    size_t distinct = 1;
    for (size_t i = 1; i < way_count; i++)
        distinct += ways_on[i] != ways_on[i - 1];
    assert_in_range(distinct, 2, 16);
}

static long add_data(const reltap_link *link)
{
    return ((long (*)(void))link->next)() + (long)link->data;
}

static int asked;

static int count_asking(const reltap_object *object, void *data)
{
    asked++;
    return 1;
}

static int hook_name(long number)
{
    char name[32];
    snprintf(name, sizeof name, "MPI_f%ld", number);
    const reltap_hook_options options = {.size = sizeof options,
                                         .symbol = name,
                                         .function = (reltap_function)add_data,
                                         .data = (void *)number,
                                         .accept = count_asking};
    return reltap_add_hook(session(), &options, NULL);
}

static void hook_names(void *library, long first, long end)
{
    long (*const volatile *slots)(void) = find(library, "slots");
    for (long i = first; i < end; i++)
        assert_ok(hook_name(i));
    for (long i = 0; i < NAMES; i++)
        assert_int_equal(slots[i](), i >= first && i < end ? 7 + i : 7);
}

static void more_names_than_assembled_stubs_can_be_hooked(void)
{
    hook_names(load(FIXTURE("names"), RTLD_NOW), 0, NAMES);
    assert_int_equal(asked, NAMES);
    close_session();
    assert_true(coverage_of(listen_to_watched()->subscription).ways & RELTAP_WAY_IMPORTED);
}

static void where_no_code_can_be_made_ten_thousand_fit_and_the_rest_are_refused(void)
{
    void *library = load(FIXTURE("names"), RTLD_NOW);
    deny(DENY_CODE);
    long next = 10000;
    hook_names(library, 0, next);
    while (next < NAMES - 1 && hook_name(next) == 0)
        next++;
    assert_fails(hook_name(next), ENOMEM, "stub");
    close_session();
    unload(library);
    assert_true(coverage_of(listen_to_watched()->subscription).ways & RELTAP_WAY_IMPORTED);
}

static void the_stubs_of_an_unloaded_library_serve_other_names(void)
{
    size_t routes = 0;
    for (long round = 0; round < 4; round++) {
        void *library = load(FIXTURE("names"), RTLD_NOW);
        hook_names(library, 100 * round, 100 * round + 100);
        unload(library);
        close_session();
        routes = round ? routes : routes_ever_made();
    }
    assert_int_equal(routes_ever_made(), routes);
}

/* ---- fork ---- */

static int calls;

static void count_call(reltap_call *call, void *data)
{
    calls++;
}

/* libffi would keep closures in shared memory here. */
static void a_childs_signature_hook_leaves_the_parents_alone(void)
{
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    deny(DENY_CODE);
    hook_signature("int swap_errno(int)", count_call, NULL);
    pid_t child = fork();
    if (!child) {
        bool told = read(ends[0], &status, 1) == 1 && load(FIXTURE("interposer"), RTLD_NOW);
        hook_signature("int8_t negate_narrow(int8_t)", NULL, count_call);
        _exit(!told || negate_narrow(1) != -1 || calls != 1);
    }
    hook_signature("int identity(int)", count_call, count_call);
    assert_int_equal(write(ends[1], "", 1), 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(identity(1000), 1000);
    assert_int_equal(calls, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_standing_hook_sees_each_call_once_whatever_changes),
        isolated(a_hook_that_is_put_back_does_not_see_a_call_again),
        isolated(stacked_hooks_with_new_data_each_round_need_no_more_stubs_or_memory),
        isolated(more_names_than_assembled_stubs_can_be_hooked),
        isolated(where_no_code_can_be_made_ten_thousand_fit_and_the_rest_are_refused),
        isolated(the_stubs_of_an_unloaded_library_serve_other_names),
        isolated(a_childs_signature_hook_leaves_the_parents_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "ways.h"

enum { MARK = 0xa7, MAX_PAGES = SPAN / (4 * KIB), NOTE_SIZE = 256 };

enum route route;

static bool watching, monitored;
static char *note; /* shared with the children: why the case is impossible */
static reltap_subscription *subscription;

static struct {
    char *_Atomic base; /* set while releases count */
    bool partial, put_off;
    atomic_bool touched, late, late_unflagged, reported[MAX_PAGES];
} span;

static void on_release(const reltap_event *event, void *data)
{
    char *base = span.base;
    for (size_t i = 0; base && i < SPAN / page; i++) {
        char *first = base + i * page, *last = first + page - 1;
        bool has_first = holds(event->address, event->length, first);
        bool has_last = holds(event->address, event->length, last);
        if (has_first || has_last)
            span.touched = true;
        if (!has_first || !has_last || atomic_exchange(&span.reported[i], true))
            continue;
        if (event->flags & RELTAP_FLAG_LATE)
            span.late = true;
        else if (peek(first + page / 2) != MARK)
            span.late_unflagged = true;
    }
}

void watch_also(void *address, size_t length)
{
    if (!monitored || !watching)
        return;
    int result = reltap_watch(subscription, address, length);
    assert_in_range(result, 0, RELTAP_WATCH_PARTIAL);
    span.partial = result == RELTAP_WATCH_PARTIAL;
}

char *watch(void *address)
{
    char *base = memset(page_above(address), MARK, SPAN);
    watch_also(base, SPAN);
    if (monitored)
        assert_ok(reltap_sync(session()));
    span.base = base;
    return base;
}

char *watch_fresh(void)
{
    return watch(map_bytes(SPAN));
}

void count_as_released(void)
{
    span.put_off = true;
}

void impossible(const char *condition)
{
    snprintf(note, NOTE_SIZE, "not (%s): %s", condition, strerror(errno));
    _exit(0);
}

/* Runs the case, and checks that it did to the pages what it set out to. */
static void act(const struct way *way)
{
    way->run();
    if (monitored)
        assert_ok(reltap_sync(session()));
    char *base = atomic_exchange(&span.base, NULL);
    size_t pages_kept = 0;
    for (size_t i = 0; i < SPAN / page; i++)
        pages_kept += peek(base + i * page + page / 2) == MARK;
    errno = 0;
    if (way->needs == QUIET)
        NEED(pages_kept == SPAN / page);
    else
        NEED(pages_kept == 0 || span.put_off);
}

static void assert_heard_as_covered(uint32_t needs, const reltap_coverage *coverage)
{
    assert_false(span.late_unflagged);
    bool by_kernel = needs & coverage->late;
    if ((needs & ~coverage->ways) || (by_kernel && span.partial))
        return;
    for (size_t i = 0; i < SPAN / page; i++)
        assert_true(span.reported[i]);
    assert_true(by_kernel || !span.late);
}

static void run_monitored(void *argument)
{
    const struct way *way = argument;
    monitored = true;
    subscription = subscribe(RELTAP_EVENT_RELEASE,
                             watching ? RELTAP_SUBSCRIBE_WATCHED | RELTAP_SUBSCRIBE_PARTIAL : 0,
                             on_release, NULL);
    reltap_coverage coverage = coverage_of(subscription);
    act(way);
    if (way->needs == QUIET)
        assert_false(span.touched);
    else
        assert_heard_as_covered(way->needs | (route == BY_POINTER ? RELTAP_WAY_LIBC : 0),
                                &coverage);
}

static void run_unmonitored(void *way)
{
    act(way);
}

void judge_prepare(bool watch_ranges)
{
    watching = watch_ranges;
    note = mmap(NULL, NOTE_SIZE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(note != MAP_FAILED);
}

void judge(const struct way *way)
{
    *note = '\0';
    in_child(run_monitored, (void *)way, PATIENCE_SECONDS);
    if (!*note)
        return;
    char monitored_note[NOTE_SIZE];
    memcpy(monitored_note, note, NOTE_SIZE);
    /* When another allocator gives pages back depends on every allocation before, ours too. */
    if (way->needs == RELTAP_WAY_ALLOCATOR && getenv("LD_PRELOAD"))
        skip_because("%s: this allocator kept the pages", way->name);
    *note = '\0';
    in_child(run_unmonitored, (void *)way, PATIENCE_SECONDS);
    if (!*note)
        fail_msg("only when monitored: %s", monitored_note);
    skip_because("%s cannot be done here: %s", way->name, note);
}

#include "rig.h"

#include <sys/wait.h>

struct rig rig;

/* The handle is a copy of the region, which shows at the end that the region never changed. */
static int on_register(reltap_region *region, void *data)
{
    assert_ptr_equal(data, &rig);
    assert_true(region->size == sizeof *region && !region->handle && !region->key &&
                !region->flags);
    assert_true(region->length && ((uintptr_t)region->address | region->length) % page == 0);
    rig.calls++;
    int result = rig.on_register ? rig.on_register(region) : 0;
    if (result < 0)
        return result;
    region->key = ++rig.registered;
    region->flags = rig.flags;
    region->handle = malloc(sizeof *region);
    memcpy(region->handle, region, sizeof *region);
    return 0;
}

static void on_deregister(const reltap_region *region, void *data)
{
    assert_memory_equal(region->handle, region, sizeof *region);
    if (rig.on_deregister)
        rig.on_deregister(region);
    free(region->handle);
    rig.deregistered++;
}

static void on_log(uint32_t level, const char *message, void *data)
{
    size_t used = strlen(rig.log);
    snprintf(rig.log + used, sizeof rig.log - used, "%s\n", message);
}

reltap_cache_options rig_options(reltap_cache_options options)
{
    options.size = sizeof options;
    if (!options.register_region) {
        options.register_region = on_register;
        options.deregister_region = on_deregister;
        options.data = &rig;
    }
    return options;
}

void rig_open_anyway(reltap_cache_options options)
{
    const reltap_session_options session = {.size = sizeof session, .log = on_log};
    options = rig_options(options);
    if (reltap_open(&session, &rig.session) || reltap_cache_open(rig.session, &options, &rig.cache))
        fail_msg("%s", reltap_error());
}

void need_caching(void)
{
    reltap_cache_statistics now = statistics();
    if (!now.caching)
        skip_because("nothing can be cached here: %s", now.reason);
}

void rig_open(reltap_cache_options options)
{
    rig_open_anyway(options);
    need_caching();
}

int rig_close(void **state)
{
    rig.on_deregister = NULL;
    assert_int_equal(reltap_close(rig.session), 0);
    unsigned long left = live();
    memset(&rig, 0, sizeof rig);
    assert_int_equal(left, 0);
    return 0;
}

unsigned long live(void)
{
    return rig.registered - rig.deregistered;
}

void map_again(char *memory, size_t count)
{
    assert_ptr_equal(mmap(memory, count * page, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), memory);
}

const reltap_region *get(const void *address, size_t length, uint32_t access)
{
    const reltap_region *region;
    if (reltap_cache_get(rig.cache, address, length, access, &region) != 0)
        fail_msg("%s", reltap_error());
    uintptr_t start = (uintptr_t)region->address;
    assert_in_range((uintptr_t)address, start, start + region->length - length);
    assert_int_equal(region->access & access, access);
    return region;
}

void put(const reltap_region *region)
{
    assert_int_equal(reltap_cache_put(rig.cache, region), 0);
}

uint64_t use(const void *address, size_t length)
{
    const reltap_region *region = get(address, length, READ);
    uint64_t key = region->key;
    put(region);
    return key;
}

void assert_region(const reltap_region *region, const char *start, size_t pages, uint32_t access)
{
    assert_ptr_equal(region->address, start);
    assert_int_equal(region->length, pages * page);
    assert_int_equal(region->access, access);
}

reltap_cache_statistics statistics(void)
{
    reltap_cache_statistics now = {.size = sizeof now};
    assert_int_equal(reltap_cache_get_statistics(rig.cache, &now), 0);
    return now;
}

void in_bare_child(void (*body)(void *), void *argument)
{
    long child = inline_syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0, 0);
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(PATIENCE_SECONDS);
        body(argument);
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid((pid_t)child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void cut_page(void *address)
{
    assert_int_equal(inline_syscall(SYS_madvise, (long)address, (long)page, MADV_REMOVE, 0, 0, 0),
                     0);
}

void cut_from_another_process(void *address)
{
    in_bare_child(cut_page, address);
}

reltap_subscription *listen_for(uint32_t events, int32_t priority, reltap_event_fn callback)
{
    const reltap_subscribe_options options = {
        .size = sizeof options, .events = events, .priority = priority, .callback = callback};
    reltap_subscription *subscription;
    assert_int_equal(reltap_subscribe(rig.session, &options, &subscription), 0);
    return subscription;
}

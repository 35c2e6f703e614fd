/* LOAD and UNLOAD events, their replay, and finding an object by address. */
#include "harness/listener.h"

#include <link.h>

#define RELEASER FIXTURE("releaser")

static void a_load_and_an_unload_are_heard_once_with_the_extent(void)
{
    struct listener *listener = listen_to(RELTAP_EVENT_LOAD | RELTAP_EVENT_UNLOAD, 0);
    void *handle = load(RELEASER, RTLD_LAZY), *again = load(RELEASER, RTLD_NOW);
    char *code = find(handle, "unmap"), *data = find(handle, "zeroed");
    reltap_object object = object_at(code);
    reltap_event loaded = only_event(listener, RELTAP_EVENT_LOAD, data + 256 * KIB - 1);
    assert_int_equal(loaded.cause, RELTAP_CAUSE_LOADER);
    assert_int_equal(loaded.flags, 0);
    assert_ptr_equal(loaded.address, object.address);
    assert_int_equal(loaded.length, object.length);
    unload(again);
    assert_int_equal(heard(listener, RELTAP_EVENT_UNLOAD, code), 0);
    unload(handle);
    assert_ptr_equal(only_event(listener, RELTAP_EVENT_UNLOAD, code).address, object.address);
    assert_int_equal(reltap_find_object(code, &object), -ENOENT);
}

static uintptr_t flag_offset;
static int constructed_at_load = -1;
static const char *path_at_unload;

static void look_at_object(const reltap_event *event, void *data)
{
    reltap_object object = object_at(event->address);
    if (strcmp(object.path, RELEASER) != 0)
        return;
    if (event->type == RELTAP_EVENT_LOAD)
        constructed_at_load = *(int *)(object.bias + flag_offset);
    else
        path_at_unload = object.path;
}

static void callbacks_find_the_object_before_its_constructor_and_as_it_goes(void)
{
    void *handle = load(RELEASER, RTLD_LAZY);
    struct link_map *map;
    assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, &map), 0);
    flag_offset = (uintptr_t)find(handle, "constructed") - map->l_addr;
    unload(handle);
    subscribe(RELTAP_EVENT_LOAD | RELTAP_EVENT_UNLOAD, 0, look_at_object, NULL);
    handle = load(RELEASER, RTLD_LAZY);
    assert_int_equal(constructed_at_load, 0);
    unload(handle);
    assert_non_null(path_at_unload);
    assert_ptr_equal(object_at(find(load(RELEASER, RTLD_LAZY), "unmap")).path, path_at_unload);
}

static int assert_replayed(struct dl_phdr_info *object, size_t size, void *listener)
{
    if (strstr(object->dlpi_name, ".so") && *object->dlpi_name == '/')
        assert_true(only_event(listener, RELTAP_EVENT_LOAD, object->dlpi_phdr).flags &
                    RELTAP_FLAG_REPLAYED);
    return 0;
}

static void loaded_objects_are_replayed_to_the_new_subscriber_alone(void)
{
    load(RELEASER, RTLD_LAZY);
    struct listener *first = listen_to(RELTAP_EVENT_LOAD, 0);
    size_t count = first->count;
    struct listener *second = listen_to(RELTAP_EVENT_LOAD, 0);
    dl_iterate_phdr(assert_replayed, first);
    dl_iterate_phdr(assert_replayed, second);
    assert_int_equal(heard(second, RELTAP_EVENT_LOAD, assert_replayed), 1);
    assert_int_equal(first->count, count);
    assert_int_equal(second->count, statistics().objects);
}

static void the_program_has_a_path_and_the_heap_has_no_object(void)
{
    listen_to_releases();
    assert_string_equal(object_at(assert_replayed).path, PROGRAM("test_monitor_objects"));
    assert_int_equal(object_at(assert_replayed).link_namespace, 0);
    reltap_object object = {.size = sizeof object};
    assert_int_equal(reltap_find_object(map_pages(1), &object), -ENOENT);
    assert_int_equal(reltap_find_object(NULL, &object), -ENOENT);
}

/* On aarch64 the vDSO and our own stubs can land in such a hole of the loader's. */
static void a_hole_between_segments_is_no_part_of_the_object(void)
{
    listen_to(RELTAP_EVENT_LOAD, 0);
    void *library = load(FIXTURE("holed"), RTLD_NOW);
    const char *data = find(library, "far_data");
    reltap_object object = object_at(data);
    assert_string_equal(file_at(object.address), "holed.so");
    assert_int_equal(reltap_find_object(data - MIB / 2, &object), -ENOENT);
    unload(library);
    assert_int_equal(reltap_find_object(data, &object), -ENOENT);
    assert_int_equal(reltap_find_object(object.address, &object), -ENOENT);
}

static atomic_int lookups, stopping;

static void *look_up(void *address)
{
    for (; !stopping; lookups++)
        assert_string_equal(file_at(address), "test_monitor_objects");
    return NULL;
}

static void lookups_stay_right_while_objects_come_and_go(void)
{
    listen_to(RELTAP_EVENT_UNLOAD, 0);
    pthread_t thread = spawn(look_up, look_up);
    await(&lookups, 1);
    for (int i = 0; i < 100; i++)
        unload(load(RELEASER, RTLD_LAZY));
    stopping = 1;
    join(thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(a_load_and_an_unload_are_heard_once_with_the_extent),
        isolated(callbacks_find_the_object_before_its_constructor_and_as_it_goes),
        isolated(loaded_objects_are_replayed_to_the_new_subscriber_alone),
        isolated(the_program_has_a_path_and_the_heap_has_no_object),
        isolated(a_hole_between_segments_is_no_part_of_the_object),
        isolated(lookups_stay_right_while_objects_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

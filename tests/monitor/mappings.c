/* What reltap knows of file and shared mappings, against a model. It shows in which ranges a cache
 * is refused, and in which pages a cut of a file is said to take. */
#include "denial.h"
#include "harness/listener.h"

#include <fcntl.h>

enum { PAGES = 48, FILES = 3, FILE_PAGES = 2 * PAGES, PRIVATE = -1 };

static struct listener *watcher, *everything;
static int files[FILES];
static char *area;
static unsigned seed = 1;

static struct model_page {
    int file; /* an index into `files`, or PRIVATE */
    size_t offset;
} model[PAGES];

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static int new_file(void)
{
    int file = memfd_create("mapped", 0);
    assert_int_equal(ftruncate(file, (off_t)(FILE_PAGES * page)), 0);
    return file;
}

static bool is_trusted(const void *address)
{
    int result = reltap_watch_checked(watcher->subscription, address, page, NULL);
    if (result == 0)
        assert_ok(reltap_unwatch(watcher->subscription, address, page));
    else
        assert_true(result == -ENOTSUP || result == -EAGAIN);
    return result != -ENOTSUP;
}

static void map_at(size_t first, size_t count, int file)
{
    size_t offset = below(PAGES);
    int flags = file == PRIVATE ? ANONYMOUS : below(2) ? MAP_SHARED : MAP_PRIVATE;
    assert_ptr_equal(mmap(area + first * page, count * page - below(page), READ_WRITE,
                          flags | MAP_FIXED, file == PRIVATE ? -1 : files[file],
                          file == PRIVATE ? 0 : (off_t)(offset * page)),
                     area + first * page);
    for (size_t i = 0; i < count; i++)
        model[first + i] = (struct model_page){file, offset + i};
}

/* A mapping that no hook sees keeps the hole from others, and tells the table nothing. */
static void fill_hole(size_t first, size_t count)
{
    long start = (long)(area + first * page);
    assert_int_equal(inline_syscall(SYS_mmap, start, (long)(count * page), READ_WRITE,
                                    ANONYMOUS | MAP_FIXED, -1, 0),
                     start);
    for (size_t i = 0; i < count; i++)
        model[first + i].file = PRIVATE;
}

/* Moves one page, and lets it grow where the file has room. */
static void move(size_t from, size_t to, size_t count)
{
    struct model_page moved = model[from];
    if (from - to < count || moved.offset + count > FILE_PAGES)
        return;
    assert_ptr_equal(mremap(area + from * page, page, count * page, MREMAP_MAYMOVE | MREMAP_FIXED,
                            area + to * page),
                     area + to * page);
    fill_hole(from, 1);
    for (size_t i = 0; i < count; i++)
        model[to + i] = (struct model_page){moved.file, moved.offset + i};
}

static void change_at_random(void)
{
    size_t first = below(PAGES), count = 1 + below((PAGES - first + 3) / 4), choice = below(8);
    if (choice < 5) {
        map_at(first, count, (int)below(FILES + 1) - 1);
    } else if (choice < 6) {
        assert_int_equal(munmap(area + first * page, count * page), 0);
        fill_hole(first, count);
    } else if (choice < 7) {
        move(below(PAGES), first, EMULATED ? 1 : count);
    } else {
        assert_int_equal(munmap(area + first * page + 1, page), -1);
        assert_ptr_equal(mmap(area + first * page, page, READ_WRITE, MAP_SHARED, -1, 0),
                         MAP_FAILED);
    }
}

static void compare_with_model(void)
{
    int file = (int)below(FILES);
    size_t first = below(FILE_PAGES), count = 1 + below(FILE_PAGES - first);
    everything->count = 0;
    assert_int_equal(fallocate(files[file], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                               (off_t)(first * page), (off_t)(count * page)),
                     0);
    for (size_t i = 0; i < PAGES; i++)
        assert_int_equal(releases_of(everything, area + i * page),
                         model[i].file == file && model[i].offset - first < count);
    size_t i = below(PAGES);
    assert_int_equal(is_trusted(area + i * page), model[i].file == PRIVATE);
}

static void random_mappings_are_known_to_the_page(void)
{
    if (EMULATED && page > 4096)
        give_up("qemu-user cannot map files freely with larger pages than its own");
    area = map_pages(PAGES);
    for (size_t i = 0; i < FILES; i++)
        files[i] = new_file();
    map_at(0, PAGES, PRIVATE);
    for (int round = 0; round < 10; round++) {
        for (int step = 0; step < 20; step++) /* while nothing listens */
            change_at_random();
        watcher = listen_to_watched();
        everything = listen_to_releases();
        for (int step = 0; step < 150; step++) {
            change_at_random();
            compare_with_model();
        }
        close_session();
    }
}

/* The kernel gives each thread the address that the other has just unmapped. */
static void *map_and_unmap(void *unused)
{
    for (int i = 0; i < 3000; i++) {
        bool shared = i % 3;
        char *memory = mmap(NULL, page, READ_WRITE, shared ? MAP_SHARED : ANONYMOUS,
                            shared ? files[0] : -1, 0);
        if (reltap_watch_checked(watcher->subscription, memory, page, NULL) == 0) {
            assert_false(shared);
            assert_ok(reltap_unwatch(watcher->subscription, memory, page));
        }
        munmap(memory, page);
    }
    return NULL;
}

static void threads_that_trade_addresses_lose_no_mapping(void)
{
    files[0] = new_file();
    watcher = listen_to_watched();
    pthread_t threads[] = {spawn(map_and_unmap, NULL), spawn(map_and_unmap, NULL)};
    map_and_unmap(NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

/* A program with one thread may count on a hole to stay, and map over it. */
static void the_table_never_grows_into_a_hole_that_was_just_made(void)
{
    const size_t hole = 512 * KIB, stride = hole + page, holes = 2000;
    char *mapped = mmap(NULL, holes * stride, PROT_NONE, MAP_SHARED, new_file(), 0);
    assert_ptr_not_equal(mapped, MAP_FAILED);
    listen_to_watched();
    for (int i = 0; i < 10000 && map_bytes(16 * KIB) > mapped; i++)
        continue; /* fills the holes that the kernel would choose first */
    for (char *at = mapped; at < mapped + holes * stride; at += stride) {
        assert_int_equal(munmap(at, hole), 0);
        assert_ptr_equal(mmap(at, hole, PROT_NONE, ANONYMOUS, -1, 0), at);
    }
}

static void a_mapping_that_generated_code_makes_is_known_where_kernel_runs(void)
{
    if (!have_userfaultfd())
        give_up("userfaultfd with write protection is not available");
    setenv("RELTAP_SOURCES", "all", 1);
    watcher = listen_to_watched();
    long unheard = inline_syscall(SYS_mmap, 0, (long)page, READ_WRITE, MAP_SHARED, new_file(), 0);
    assert_true(reltap_watch_checked(watcher->subscription, (void *)unheard, page, NULL) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        isolated(random_mappings_are_known_to_the_page),
        isolated(threads_that_trade_addresses_lose_no_mapping),
        isolated(the_table_never_grows_into_a_hole_that_was_just_made),
        isolated(a_mapping_that_generated_code_makes_is_known_where_kernel_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

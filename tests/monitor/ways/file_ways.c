/* Mapped files. Each is three spans long, and the middle one is watched. */
#include "ways.h"

#include <fcntl.h>
#include <limits.h>

static char path[PATH_MAX];
static char *watched;

static char *map_span(int file, int flags, off_t offset)
{
    char *address = mmap(NULL, SPAN, READ_WRITE, flags, file, offset);
    NEED(address != MAP_FAILED);
    return address;
}

static int watch_file(int file, int flags)
{
    NEED(file >= 0);
    NEED(ftruncate(file, 3 * SPAN) == 0);
    watched = watch(map_span(file, flags, SPAN));
    return file;
}

static int watched_memfd(void)
{
    return watch_file(memfd_create("watched", 0), MAP_SHARED);
}

static int watched_disk_file(void)
{
    snprintf(path, sizeof path, "%s/mapped XXXXXX", scratch_dir());
    return watch_file(mkstemp(path), MAP_SHARED);
}

static void truncate_by_descriptor(void)
{
    NEED(CALL(ftruncate, watched_memfd(), SPAN) == 0);
}

static void truncate_by_the_64_bit_name(void)
{
    NEED(ftruncate64(watched_memfd(), 0) == 0);
}

static void truncate_under_a_private_mapping(void)
{
    NEED(CALL(ftruncate, watch_file(memfd_create("private", 0), MAP_PRIVATE), 0L) == 0);
}

static void truncate_an_unlinked_file(void)
{
    int file = watched_disk_file();
    NEED(unlink(path) == 0);
    NEED(CALL(ftruncate, file, 0L) == 0);
}

static void truncate_by_path(void)
{
    watched_disk_file();
    NEED(CALL(truncate, path, 0L) == 0);
}

static void truncate_by_opening(void)
{
    watched_disk_file();
    NEED(open(path, O_WRONLY | O_TRUNC) >= 0);
}

static void truncate_by_opening_relative_to_a_folder(void)
{
    watched_disk_file();
    int folder = open(scratch_dir(), O_RDONLY);
    NEED(CALL(openat, folder, basename(path), O_RDWR | O_TRUNC) >= 0);
}

static void truncate_by_creat(void)
{
    watched_disk_file();
    NEED(creat(path, 0600) >= 0);
}

static void truncate_by_fopen(void)
{
    watched_disk_file();
    FILE *stream = fopen(path, "w");
    NEED(stream);
    fclose(stream);
}

static void truncate_by_shm_open(void)
{
    snprintf(path, sizeof path, "/reltap-test.%d", getpid());
    watch_file(shm_open(path, O_RDWR | O_CREAT | O_EXCL, 0600), MAP_SHARED);
    int again = shm_open(path, O_RDWR | O_TRUNC, 0);
    shm_unlink(path);
    NEED(again >= 0);
}

static void punch(int file, off_t offset)
{
    NEED(CALL(fallocate, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, SPAN) == 0);
}

static void punch_a_hole(void)
{
    punch(watched_memfd(), SPAN);
}

static void zero_a_range(void)
{
    NEED(CALL(fallocate, watched_disk_file(), FALLOC_FL_ZERO_RANGE, SPAN, SPAN) == 0);
}

static void collapse_an_earlier_range(void)
{
    NEED(CALL(fallocate, watched_disk_file(), FALLOC_FL_COLLAPSE_RANGE, 0L, SPAN) == 0);
}

static void advise_remove(void)
{
    watched_memfd();
    NEED(CALL(madvise, watched, SPAN, MADV_REMOVE) == 0);
}

static void advise_remove_on_an_alias(void)
{
    char *alias = map_span(watched_memfd(), MAP_SHARED, SPAN);
    NEED(CALL(madvise, alias, SPAN, MADV_REMOVE) == 0);
}

static void remap_other_file_pages(void)
{
    watched_memfd();
    NEED(CALL(remap_file_pages, watched, SPAN, 0, 0L, 0) == 0);
}

static void truncate_a_look_alike(void)
{
    int other = memfd_create("watched", 0);
    NEED(ftruncate(other, 3 * SPAN) == 0);
    map_span(other, MAP_SHARED, SPAN);
    watched_memfd();
    NEED(CALL(ftruncate, other, 0L) == 0);
}

static void grow_and_truncate_beyond(void)
{
    int file = watched_memfd();
    NEED(CALL(ftruncate, file, 8 * SPAN) == 0);
    NEED(CALL(ftruncate, file, 2 * SPAN) == 0);
}

static void punch_on_both_sides(void)
{
    int file = watched_memfd();
    punch(file, 0);
    punch(file, 2 * SPAN);
}

static void preallocate(void)
{
    NEED(CALL(fallocate, watched_memfd(), 0, 0L, 4 * SPAN) == 0);
}

static void open_without_truncating(void)
{
    watched_disk_file();
    NEED(CALL(openat, AT_FDCWD, path, O_RDWR | O_CREAT, 0600) >= 0);
}

static void unmap_an_alias(void)
{
    char *alias = map_span(watched_memfd(), MAP_SHARED, SPAN);
    NEED(CALL(munmap, alias, SPAN) == 0);
}

const struct way file_ways[] = {
    WAY(truncate_by_descriptor, RELTAP_WAY_FILE),
    WAY(truncate_by_the_64_bit_name, RELTAP_WAY_FILE),
    WAY(truncate_under_a_private_mapping, RELTAP_WAY_FILE),
    WAY(truncate_an_unlinked_file, RELTAP_WAY_FILE),
    WAY(truncate_by_path, RELTAP_WAY_FILE),
    WAY(truncate_by_opening, RELTAP_WAY_FILE),
    WAY(truncate_by_opening_relative_to_a_folder, RELTAP_WAY_FILE),
    WAY(truncate_by_creat, RELTAP_WAY_FILE),
    WAY(truncate_by_fopen, RELTAP_WAY_FILE),
    WAY(truncate_by_shm_open, RELTAP_WAY_FILE),
    WAY(punch_a_hole, RELTAP_WAY_FILE),
    WAY(zero_a_range, RELTAP_WAY_FILE),
    WAY(collapse_an_earlier_range, RELTAP_WAY_FILE),
    WAY(advise_remove, RELTAP_WAY_IMPORTED),
    WAY(advise_remove_on_an_alias, RELTAP_WAY_FILE),
    WAY(remap_other_file_pages, RELTAP_WAY_IMPORTED),
    WAY(truncate_a_look_alike, QUIET),
    WAY(grow_and_truncate_beyond, QUIET),
    WAY(punch_on_both_sides, QUIET),
    WAY(preallocate, QUIET),
    WAY(open_without_truncating, QUIET),
    WAY(unmap_an_alias, QUIET),
    {0},
};

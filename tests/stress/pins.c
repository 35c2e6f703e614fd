#include "pins.h"

#include "model.h"
#include "races.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

static reltap_cache *cache;
static char *pool, *shared_pool;
static int lines[MAX_CLAIMS]; /* to the second process, a socket for each worker */
static atomic_int registrations, gets;

/* A pipe holds on to the pages that are spliced into it, just as a device would. A device pins for
 * writing, and so never gets the kernel's shared page of zeros, which the next write replaces. So
 * each page is written first, by a swap of 0 for 0: clang drops an atomic OR of 0. */
static int pin(reltap_region *region, void *data)
{
    int ends[2];
    races_ignore();
    for (size_t offset = 0; offset < region->length; offset += page)
        atomic_compare_exchange_strong((_Atomic char *)region->address + offset, &(char){0}, 0);
    races_heed();
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_int_equal(vmsplice(ends[1], &(struct iovec){region->address, region->length}, 1, 0),
                     region->length);
    close(ends[1]);
    region->key = (uint64_t)ends[0];
    registrations++;
    return 0;
}

static void unpin(const reltap_region *region, void *data)
{
    close((int)region->key);
}

static const reltap_region *get(void *address, size_t length)
{
    const reltap_region *region;
    assert_true(reltap_cache_get(cache, address, length, 0, &region) >= 0);
    gets++;
    return region;
}

void pins_get_pool(void)
{
    reltap_cache_put(cache, get(pool, MAX_CLAIMS * page));
    reltap_cache_put(cache, get(shared_pool, MAX_CLAIMS * page));
}

static void fill_and_send(char *own, unsigned char fill)
{
    char *sent = malloc(MAX_CLAIMS * page);
    int ends[2];
    memset(own, fill, page);
    const reltap_region *region = get(own, page);
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_int_equal(tee((int)region->key, ends[1], region->length, 0), region->length);
    assert_int_equal(read(ends[0], sent, region->length), region->length);
    assert_memory_equal(sent + (own - (char *)region->address), own, page);
    reltap_cache_put(cache, region);
    close(ends[0]);
    close(ends[1]);
    free(sent);
}

void pins_discard_and_send(unsigned worker, unsigned char fill)
{
    assert_int_equal(madvise(pool + worker * page, page, MADV_DONTNEED), 0);
    fill_and_send(pool + worker * page, fill);
}

void pins_have_cut_and_send(unsigned worker, unsigned char fill)
{
    assert_int_equal(write(lines[worker], &fill, 1), 1);
    assert_int_equal(read(lines[worker], &fill, 1), 1);
    assert_int_equal(shared_pool[worker * page], 0);
    fill_and_send(shared_pool + worker * page, fill);
}

/* Cuts a worker's page whenever it asks, until the first process has gone. */
static void serve_cuts(struct pollfd *ends)
{
    for (char byte; poll(ends, MAX_CLAIMS, -1) > 0;)
        for (size_t i = 0; i < MAX_CLAIMS; i++)
            if (ends[i].revents && (read(ends[i].fd, &byte, 1) != 1 ||
                                    madvise(shared_pool + i * page, page, MADV_REMOVE) ||
                                    write(ends[i].fd, &byte, 1) != 1))
                return;
}

static void start_second_process(void)
{
    struct pollfd ends[MAX_CLAIMS];
    shared_pool = mmap(NULL, MAX_CLAIMS * page, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < MAX_CLAIMS; i++) {
        int pair[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
        lines[i] = pair[0];
        ends[i] = (struct pollfd){.fd = pair[1], .events = POLLIN};
    }
    pid_t second = fork();
    assert_true(second >= 0);
    for (size_t i = 0; i < MAX_CLAIMS; i++)
        close(second ? ends[i].fd : lines[i]);
    if (!second) {
        serve_cuts(ends);
        _exit(0);
    }
}

void pins_start(void)
{
    const reltap_cache_options options = {
        .size = sizeof options, .register_region = pin, .deregister_region = unpin};
    start_second_process();
    pool = map_pages(MAX_CLAIMS);
    /* A write after a fork would move a page, with no release. */
    assert_int_equal(madvise(pool, MAX_CLAIMS * page, MADV_DONTFORK), 0);
    assert_ok(reltap_cache_open(session(), &options, &cache));
    /* With no release at all, a pin of untouched pages shows what is written to them later. */
    pins_get_pool();
    fill_and_send(pool, 1);
}

void pins_finish(void)
{
    assert_true(!model_covers(RELTAP_WAY_LIBC) || registrations + 1 < gets);
    assert_ok(reltap_cache_close(cache));
}

/* Preloaded, it opens a cache and uses it, so that every object of the program is searched and
 * patched. It creates the file that CACHING_WITNESS names once it has had a hit. */
#include <fcntl.h>
#include <reltap/reltap.h>
#include <stdlib.h>
#include <unistd.h>

static int register_region(reltap_region *region, void *data)
{
    return 0;
}

static void deregister_region(const reltap_region *region, void *data)
{
}

__attribute__((constructor)) static void open_cache(void)
{
    const reltap_cache_options options = {sizeof options, 0, register_region, deregister_region};
    const char *witness = getenv("CACHING_WITNESS");
    char *block = malloc(1);
    reltap_session *session;
    reltap_cache *cache;
    if (!witness || reltap_open(NULL, &session) || reltap_cache_open(session, &options, &cache))
        abort();
    const reltap_region *region;
    for (int i = 0; i < 2 && !reltap_cache_get(cache, block, 1, 0, &region); i++)
        reltap_cache_put(cache, region);
    reltap_cache_statistics statistics = {.size = sizeof statistics};
    if (!reltap_cache_get_statistics(cache, &statistics) && statistics.hits)
        close(open(witness, O_CREAT | O_RDONLY, 0666));
    free(block);
}

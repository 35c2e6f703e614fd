#include "driving.h"

void *library;
struct standin *standin;
struct fid_fabric *fabric;
struct plugin plugin;

/* ThreadSanitizer cannot see the loader's lock, which orders a dlclose on the plugin's thread after
 * other threads' use of the link map. And it sleeps at each exit. */
RELTAP_API const char *__tsan_default_suppressions(void);
RELTAP_API const char *__tsan_default_options(void);

const char *__tsan_default_suppressions(void)
{
    return "race:ld-linux*.so";
}

const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}

void load_library(const char *path, uint32_t version)
{
    library = load(path, RTLD_NOW | RTLD_LOCAL);
    standin = dlsym(library, "standin");
    standin->version = version;
}

void load_standin(void)
{
    load_library(FIXTURE("fabric_standin"), FI_VERSION(1, 14));
}

void open_fabric(void)
{
    open_fabric_of("verbs;ofi_rxm");
}

void open_fabric_of(const char *provider)
{
    struct fi_fabric_attr attributes = {.prov_name = (char *)provider};
    __typeof__(fi_fabric) *open = (__typeof__(open))dlsym(library, "fi_fabric");
    assert_int_equal(open(&attributes, &fabric, NULL), 0);
}

void open_all(void)
{
    load_standin();
    plugin = load_plugin("libfabric");
    open_fabric();
    standin->open_domain();
    assert_state(plugin, RELTAP_PLUGIN_ACTIVE, "in use");
}

bool hit(const char *buffer)
{
    return standin->hit(buffer, BUFFER_SIZE);
}

char *cached_buffer(void)
{
    char *buffer = map_buffer(NULL, 'a');
    assert_false(hit(buffer));
    assert_soon(hit(buffer));
    return buffer;
}

void assert_replacing_is_noticed(char *buffer)
{
    pthread_mutex_lock(&standin->cache_lock);
    replace_buffer(buffer, 'b');
    assert_false(standin->hit_locked(buffer, BUFFER_SIZE));
    pthread_mutex_unlock(&standin->cache_lock);
}

/* The libfabric registrar's keys and options, on the tcp provider, which leaves keys to its user.
 */
#include "rig.h"

#include <rdma/fi_domain.h>
#include <reltap/ofi.h>

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static reltap_ofi *ofi;

static int open_domain(void **state)
{
    setenv("FI_PROVIDER", "tcp", 1);
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_RMA;
    hints->ep_attr->type = FI_EP_MSG;
    int code = fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info);
    fi_freeinfo(hints);
    return code || fi_fabric(info->fabric_attr, &fabric, NULL) ||
           fi_domain(fabric, info, &domain, NULL);
}

static int close_domain(void **state)
{
    rig_close(state);
    reltap_ofi_close(ofi);
    ofi = NULL;
    fi_freeinfo(info);
    return fi_close(&domain->fid) || fi_close(&fabric->fid);
}

static void open_cache(uint64_t first_key)
{
    const reltap_ofi_options options = {.size = sizeof options, .first_key = first_key};
    assert_int_equal(reltap_ofi_open(domain, info, &options, &ofi), 0);
    rig_open((reltap_cache_options){.register_region = reltap_ofi_register,
                                    .deregister_region = reltap_ofi_deregister,
                                    .data = ofi});
}

static uint64_t key_for(const char *memory)
{
    const reltap_region *region = get(memory, page, FI_REMOTE_READ);
    uint64_t key = region->key;
    assert_int_equal(fi_mr_key(region->handle), key);
    put(region);
    return key;
}

static void keys_start_where_asked_and_pass_over_the_programs_own(void **state)
{
    open_cache(100);
    char *memory = map_pages(3);
    struct fid_mr *own;
    assert_int_equal(fi_mr_reg(domain, memory, page, FI_REMOTE_READ, 0, 101, 0, &own, NULL), 0);
    assert_int_equal(key_for(memory + page), 100);
    assert_int_equal(key_for(memory + 2 * page), 102);
    assert_int_equal(key_for(memory + page), 100);
    assert_int_equal(fi_close(&own->fid), 0);
}

static void short_keys_are_used_again_after_an_eviction(void **state)
{
    info->domain_attr->mr_key_size = 1;
    open_cache(250);
    char *memory = map_pages(20);
    for (size_t i = 0; i < 20; i++)
        assert_in_range(key_for(memory + i * page), 250, 255);
    assert_int_equal(statistics().evictions, 20 - 6);
}

static void bad_options_are_refused_by_name(void **state)
{
    reltap_ofi_options options = {.size = sizeof options, .first_key = 256};
    info->domain_attr->mr_key_size = 1;
    assert_int_equal(reltap_ofi_open(domain, info, &options, &ofi), -EINVAL);
    assert_contains(reltap_error(), "`first_key`");
    info->domain_attr->mr_mode |= FI_MR_ENDPOINT;
    assert_int_equal(reltap_ofi_open(domain, info, NULL, &ofi), -EINVAL);
    assert_contains(reltap_error(), "`endpoint`");
    assert_int_equal(reltap_ofi_open(NULL, info, NULL, &ofi), -EINVAL);
    assert_null(ofi);
}

#define domain_test(name) cmocka_unit_test_setup_teardown(name, open_domain, close_domain)

int main(void)
{
    const struct CMUnitTest tests[] = {
        domain_test(keys_start_where_asked_and_pass_over_the_programs_own),
        domain_test(short_keys_are_used_again_after_an_eviction),
        domain_test(bad_options_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

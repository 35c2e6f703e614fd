/* The link, as two endpoints of libfabric's verbs provider. */
#include "link.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <reltap/ofi.h>
#include <sched.h>
#include <time.h>

#define OK(call) assert_int_equal(call, 0)

const uint32_t source_access = FI_WRITE, target_access = FI_REMOTE_WRITE;
const char example[] = BUILD_DIR "/bin/reltap-example-ofi";

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *addresses;
static struct fid_cq *completions;
static struct fid_ep *ends[2];
static fi_addr_t peer;
static reltap_ofi *ofi;

reltap_cache_options link_open(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    OK(fi_getinfo(FI_VERSION(1, 9), "192.0.2.1", NULL, FI_SOURCE, hints, &info));
    fi_freeinfo(hints);
    assert_string_equal(info->fabric_attr->prov_name, "verbs;ofi_rxm");
    OK(fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL));
    OK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL));
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &completions,
                  NULL));
    for (size_t i = 0; i < COUNT(ends); i++)
        OK(fi_endpoint(domain, info, &ends[i], NULL) || fi_ep_bind(ends[i], &addresses->fid, 0) ||
           fi_ep_bind(ends[i], &completions->fid, FI_TRANSMIT | FI_RECV) || fi_enable(ends[i]));
    char name[128];
    OK(fi_getname(&ends[1]->fid, name, &(size_t){sizeof name}));
    assert_int_equal(fi_av_insert(addresses, name, 1, &peer, 0, NULL), 1);
    OK(reltap_ofi_open(domain, info, NULL, &ofi));
    return (reltap_cache_options){.register_region = reltap_ofi_register,
                                  .deregister_region = reltap_ofi_deregister,
                                  .data = ofi};
}

void link_close(void)
{
    OK(reltap_ofi_close(ofi));
    OK(fi_close(&ends[0]->fid) || fi_close(&ends[1]->fid) || fi_close(&completions->fid) ||
       fi_close(&addresses->fid));
    OK(fi_close(&domain->fid) || fi_close(&fabric->fid));
    fi_freeinfo(info);
}

/* Reading the queue also drives the connection, before which a write is turned away. */
bool link_write(const reltap_region *source, const char *from, const reltap_region *target,
                char *to, size_t length)
{
    ssize_t posted = -FI_EAGAIN, completed = -FI_EAGAIN;
    for (time_t end = time(NULL) + PATIENCE_SECONDS; completed == -FI_EAGAIN; sched_yield()) {
        if (posted)
            posted = fi_write(ends[0], from, length, fi_mr_desc(source->handle), peer,
                              (uintptr_t)to, target->key, NULL);
        assert_true((posted == 0 || posted == -FI_EAGAIN) && time(NULL) < end);
        completed = fi_cq_read(completions, &(struct fi_cq_entry){0}, 1);
    }
    return completed == 1;
}

void link_check_refusals(void)
{
    assert_int_equal(reltap_ofi_register(&(reltap_region){0}, NULL), -EINVAL);
}

#include "link.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <string.h>

#define OK(call) assert_int_equal(call, 0)

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *addresses;
static struct fid_cq *completions;
static struct fid_ep *sender, *receiver;
static fi_addr_t peer;
static char *target;
static struct fid_mr *target_region;

static void find_provider(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
    hints->ep_attr->type = FI_EP_RDM;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    OK(fi_getinfo(FI_VERSION(1, 14), "192.0.2.1", NULL, FI_SOURCE, hints, &info));
    fi_freeinfo(hints);
}

static struct fid_ep *open_endpoint(void)
{
    struct fid_ep *endpoint;
    OK(fi_endpoint(domain, info, &endpoint, NULL));
    OK(fi_ep_bind(endpoint, &addresses->fid, 0));
    OK(fi_ep_bind(endpoint, &completions->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(endpoint));
    return endpoint;
}

static struct fid_mr *register_range(void *address, size_t length)
{
    struct fid_mr *region;
    OK(fi_mr_reg(domain, address, length, FI_WRITE | FI_REMOTE_WRITE, 0, 0, 0, &region, NULL));
    return region;
}

void open_link(void)
{
    find_provider();
    OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    OK(fi_domain(fabric, info, &domain, NULL));
    OK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL));
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &completions,
                  NULL));
    sender = open_endpoint();
    receiver = open_endpoint();

    char name[128];
    size_t length = sizeof name;
    OK(fi_getname(&receiver->fid, name, &length));
    assert_int_equal(fi_av_insert(addresses, name, 1, &peer, 0, NULL), 1);
    if (!target)
        target = map_buffer(NULL, 0);
    target_region = register_range(target, BUFFER_SIZE);
}

void close_link(void)
{
    struct fid *parts[] = {&target_region->fid, &sender->fid, &receiver->fid, &completions->fid,
                           &addresses->fid,     &domain->fid, &fabric->fid};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        OK(fi_close(parts[i]));
    fi_freeinfo(info);
}

uint64_t register_once(void *address, size_t length)
{
    struct fid_mr *region = register_range(address, length);
    uint64_t key = fi_mr_key(region);
    OK(fi_close(&region->fid));
    return key;
}

static bool completed(void)
{
    struct fi_cq_entry entry;
    ssize_t count = fi_cq_read(completions, &entry, 1);
    assert_true(count == 1 || count == -FI_EAGAIN);
    return count == 1;
}

static bool post_write(char *buffer, struct fid_mr *region)
{
    static struct fi_context context;
    ssize_t result = fi_write(sender, buffer, BUFFER_SIZE, fi_mr_desc(region), peer,
                              (uintptr_t)target, fi_mr_key(target_region), &context);
    /* Reading the queue drives the connection. */
    assert_true(result == 0 || (result == -FI_EAGAIN && !completed()));
    return result == 0;
}

size_t count_wrong_bytes(char *buffer)
{
    memset(target, 0, BUFFER_SIZE);
    struct fid_mr *region = register_range(buffer, BUFFER_SIZE);
    assert_soon(post_write(buffer, region));
    assert_soon(completed());
    OK(fi_close(&region->fid));

    size_t wrong = 0;
    assert_null(memchr(target, 0, BUFFER_SIZE));
    if (memcmp(target, buffer, BUFFER_SIZE) == 0)
        return 0;
    for (size_t i = 0; i < BUFFER_SIZE; i++)
        wrong += target[i] != buffer[i];
    return wrong;
}

/* The link, as a reliable queue pair that is connected to itself. */
#include "link.h"

#include <infiniband/verbs.h>
#include <reltap/verbs.h>
#include <sched.h>
#include <time.h>

const uint32_t source_access = 0, target_access = IBV_ACCESS_REMOTE_WRITE;
const char example[] = BUILD_DIR "/bin/reltap-example-verbs";

static struct ibv_context *device;
static struct ibv_pd *pd;
static struct ibv_cq *completions;
static struct ibv_qp *pair;

static struct ibv_ah_attr own_ipv4_address(void)
{
    struct ibv_ah_attr address = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1};
    for (;; address.grh.sgid_index++) {
        assert_int_equal(ibv_query_gid(device, 1, address.grh.sgid_index, &address.grh.dgid), 0);
        if (memcmp(address.grh.dgid.raw, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0)
            return address;
    }
}

static void connect_to_itself(void)
{
    struct ibv_qp_attr settings = {.port_num = 1,
                                   .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                                   .path_mtu = IBV_MTU_1024,
                                   .dest_qp_num = pair->qp_num,
                                   .ah_attr = own_ipv4_address(),
                                   .max_dest_rd_atomic = 1,
                                   .max_rd_atomic = 1,
                                   .timeout = 20,
                                   .retry_cnt = 7};
    const struct {
        enum ibv_qp_state state;
        int fields;
    } steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                          IBV_QP_MAX_QP_RD_ATOMIC},
    };
    for (size_t i = 0; i < COUNT(steps); i++) {
        settings.qp_state = steps[i].state;
        assert_int_equal(ibv_modify_qp(pair, &settings, IBV_QP_STATE | steps[i].fields), 0);
    }
}

reltap_cache_options link_open(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    assert_non_null(device = ibv_open_device(devices[0]));
    ibv_free_device_list(devices);
    assert_non_null(pd = ibv_alloc_pd(device));
    assert_non_null(completions = ibv_create_cq(device, 4, NULL, NULL, 0));
    struct ibv_qp_init_attr wanted = {.send_cq = completions,
                                      .recv_cq = completions,
                                      .cap = {1, 1, 1, 1, 0},
                                      .qp_type = IBV_QPT_RC,
                                      .sq_sig_all = 1};
    assert_non_null(pair = ibv_create_qp(pd, &wanted));
    connect_to_itself();
    return (reltap_cache_options){.register_region = reltap_verbs_register,
                                  .deregister_region = reltap_verbs_deregister,
                                  .data = pd};
}

void link_close(void)
{
    assert_int_equal(ibv_destroy_qp(pair) || ibv_destroy_cq(completions), 0);
    assert_int_equal(ibv_dealloc_pd(pd), 0);
    assert_int_equal(ibv_close_device(device), 0);
}

bool link_write(const reltap_region *source, const char *from, const reltap_region *target,
                char *to, size_t length)
{
    struct ibv_sge piece = {(uintptr_t)from, length, (uint32_t)source->key};
    struct ibv_send_wr *refused,
        request = {.sg_list = &piece,
                   .num_sge = 1,
                   .opcode = IBV_WR_RDMA_WRITE,
                   .wr.rdma = {(uintptr_t)to, ((struct ibv_mr *)target->handle)->rkey}};
    assert_int_equal(ibv_post_send(pair, &request, &refused), 0);
    struct ibv_wc done;
    for (time_t end = time(NULL) + PATIENCE_SECONDS; ibv_poll_cq(completions, 1, &done) != 1;) {
        assert_true(time(NULL) < end);
        sched_yield();
    }
    return done.status == IBV_WC_SUCCESS;
}

void link_check_refusals(void)
{
    const reltap_region *region;
    assert_int_equal(reltap_cache_get(rig.cache, map_pages(1), 1, IBV_ACCESS_ZERO_BASED, &region),
                     -EINVAL);
    assert_contains(reltap_error(), "IBV_ACCESS_ZERO_BASED");
    assert_int_equal(reltap_verbs_register(&(reltap_region){0}, NULL), -EINVAL);
}

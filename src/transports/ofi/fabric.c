/* Opens and closes libfabric's objects. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

#include "transports/ofi/ofi.h"

int ofi_errno(ssize_t code)
{
    return code < 0 && code > -FI_ERRNO_OFFSET ? (int)code : -EIO;
}

int ofi_error(ssize_t code, const char *what)
{
    return transport_error(ofi_errno(code), "libfabric cannot %s: %s", what,
                           fi_strerror((int)-code));
}

static int choose_provider(struct ofi_endpoint *endpoint, const reltap_endpoint_options *options)
{
    struct fi_info *hints = fi_allocinfo();
    if (!hints ||
        (options->provider && !(hints->fabric_attr->prov_name = strdup(options->provider)))) {
        fi_freeinfo(hints);
        return ofi_error(-FI_ENOMEM, "allocate hints");
    }
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->ep_attr->max_msg_size = sizeof(struct frame);
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    int code = fi_getinfo(FI_VERSION(1, 9), options->node, NULL, options->node ? FI_SOURCE : 0,
                          hints, &endpoint->info);
    fi_freeinfo(hints);
    if (code == -FI_ENODATA)
        return transport_error(-ENODEV, "libfabric has no RDM endpoint for provider %s on node %s",
                               options->provider ? options->provider : "(any)",
                               options->node ? options->node : "(any)");
    return code ? ofi_error(code, "list its providers") : 0;
}

static int name_endpoint(struct ofi_endpoint *endpoint)
{
    struct address *address = &endpoint->base.address;
    size_t length = sizeof address->name;
    int code = fi_getname(&endpoint->ep->fid, address->name, &length);
    if (code)
        return ofi_error(code, "name the endpoint");
    address->name_length = length;
    address->dialect =
        (uint64_t)endpoint->info->ep_attr->protocol << 32 | endpoint->info->addr_format;
    return 0;
}

int ofi_open_fabric(struct ofi_endpoint *endpoint, const reltap_endpoint_options *options)
{
    int code = choose_provider(endpoint, options);
    if (code)
        return code;
    struct fi_info *info = endpoint->info;
    const char *provider = info->fabric_attr->prov_name;
    endpoint->makes_connections = info->ep_attr->protocol == FI_PROTO_RXM ||
                                  strcmp(provider, "tcp") == 0 || strcmp(provider, "net") == 0;
    /* With automatic progress, an endpoint that was left open would go on filling the buffer. */
    endpoint->crashes_in_bulk = strcmp(provider, "tcp;ofi_rxm") == 0 &&
                                fi_version() < FI_VERSION(1, 18) &&
                                info->domain_attr->data_progress == FI_PROGRESS_MANUAL;
    struct fi_av_attr av = {.type = info->domain_attr->av_type};
    struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_MSG,
                            .size = info->tx_attr->size + info->rx_attr->size};
    if ((code = fi_fabric(info->fabric_attr, &endpoint->fabric, NULL)))
        return ofi_error(code, "open the fabric");
    if ((code = fi_domain(endpoint->fabric, info, &endpoint->domain, NULL)))
        return ofi_error(code, "open the domain");
    if ((code = fi_av_open(endpoint->domain, &av, &endpoint->addresses, NULL)))
        return ofi_error(code, "open an address vector");
    if ((code = fi_cq_open(endpoint->domain, &cq, &endpoint->completions, NULL)))
        return ofi_error(code, "open a completion queue");
    if ((code = fi_endpoint(endpoint->domain, info, &endpoint->ep, NULL)))
        return ofi_error(code, "open an endpoint");
    if ((code = fi_ep_bind(endpoint->ep, &endpoint->addresses->fid, 0)) ||
        (code = fi_ep_bind(endpoint->ep, &endpoint->completions->fid, FI_TRANSMIT | FI_RECV)) ||
        (code = fi_enable(endpoint->ep)))
        return ofi_error(code, "enable the endpoint");
    return name_endpoint(endpoint);
}

/* This fails while registrations are bound to it, so ofi_close_fabric tries again. */
void ofi_close_endpoint(struct ofi_endpoint *endpoint)
{
    if (endpoint->ep && fi_close(&endpoint->ep->fid) == 0)
        endpoint->ep = NULL;
}

void ofi_close_fabric(struct ofi_endpoint *endpoint)
{
    ofi_close_endpoint(endpoint);
    if (endpoint->completions)
        fi_close(&endpoint->completions->fid);
    if (endpoint->addresses)
        fi_close(&endpoint->addresses->fid);
    if (endpoint->domain)
        fi_close(&endpoint->domain->fid);
    if (endpoint->fabric)
        fi_close(&endpoint->fabric->fid);
    fi_freeinfo(endpoint->info);
}

/* A library that brings libfabric into a program that is not linked with it. It asks for any
 * provider, and then for tcp in the way that Mercury does. */
#include <rdma/fabric.h>

#include <stdio.h>
#include <string.h>

void print_providers(void)
{
    struct fi_info *hints = fi_allocinfo(), *info;

    hints->ep_attr->type = FI_EP_RDM;
    if (fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info) == 0) {
        puts(info->fabric_attr->prov_name);
    }

    hints->fabric_attr->prov_name = strdup("tcp");
    hints->ep_attr->protocol      = FI_PROTO_XNET;
    hints->rx_attr->size          = 100;
    if (fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", "0", FI_SOURCE, hints, &info) == 0) {
        printf("%s %s %zu\n", info->fabric_attr->prov_name, info->domain_attr->name,
               info->rx_attr->size);
    }
}

/* What the libfabric provider reads: addresses in every format, nodes and services, and the data
 * that comes with a connection. An address is only ever stored or printed. */
#include "provider.h"

#include <fabric/base/address.h>
#include <fabric/cq/eq.h>
#include <ucp/wireup/header.h>
#include <ucs/sys/math.h>

#include <rdma/providers/fi_prov.h>

#include <netdb.h>

#define FUZZ_API FI_VERSION(1, 17)

static const uint32_t fuzz_formats[] = {FI_FORMAT_UNSPEC, FI_SOCKADDR, FI_SOCKADDR_IN,
                                        FI_SOCKADDR_IN6, FI_ADDR_STR};

static fuzz_domain_t fuzz_domains[ucs_static_array_size(fuzz_formats)];

struct fi_provider *fi_prov_ini(void);

int __real_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                       struct addrinfo **list_p);

int __wrap_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                       struct addrinfo **list_p)
{
    struct addrinfo numeric = *hints;

    numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
    return __real_getaddrinfo(node, service, &numeric, list_p);
}

void fuzz_domain_open(fuzz_domain_t *domain, uint32_t format, uint64_t caps)
{
    struct fi_info *hints;

    if (domain->domain != NULL) {
        return;
    }

    setenv("UCX_TLS", "self", 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    setenv("UCX_SOCKADDR_TLS_PRIORITY", "tcp", 1);

    hints                         = fi_allocinfo();
    hints->caps                   = caps;
    hints->addr_format            = format;
    hints->ep_attr->type          = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    FUZZ_CHECK(fi_prov_ini()->getinfo(FUZZ_API, (format == FI_SOCKADDR_IN6) ? "::1" : "127.0.0.1",
                                      NULL, FI_SOURCE, hints, &domain->info) == 0);
    fi_freeinfo(hints);

    /* libfabric would fill these in. */
    domain->info->addr_format              = format;
    domain->info->fabric_attr->api_version = FUZZ_API;
    FUZZ_CHECK(fi_prov_ini()->fabric(domain->info->fabric_attr, &domain->fabric, NULL) == 0);
    domain->fabric->api_version = FUZZ_API;
    FUZZ_CHECK(fi_domain(domain->fabric, domain->info, &domain->domain, NULL) == 0);
}

/* Addresses. */

/* Often with a start that leads somewhere. */
static char *fuzz_make_text(fuzz_input_t *input)
{
    static const char *const starts[] = {"",
                                         "fi_sockaddr://",
                                         "fi_sockaddr_in://127.0.0.1:",
                                         "fi_sockaddr_in6://[::1]",
                                         "255.255.255.25",
                                         "fe80::1%",
                                         "node",
                                         "6553"};
    unsigned                 choice   = fuzz_number(input, 1);
    char                    *rest     = fuzz_text(input, choice / 8), *text;

    FUZZ_CHECK(asprintf(&text, "%s%*s", starts[choice % 8], (choice == 249) ? NI_MAXHOST * 2 : 0,
                        rest) >= 0);
    free(rest);
    return text;
}

static fuzz_blob_t fuzz_make_address(fuzz_input_t *input, uint32_t format)
{
    static const uint16_t starts[] = {AF_INET, AF_INET6, 0x01e7, 0x10e7, 0x22e7};
    fuzz_blob_t           address;

    if (format == FI_ADDR_STR) {
        char *text = fuzz_make_text(input);

        return (fuzz_blob_t){(uint8_t *)text, strlen(text) + 1};
    }

    address = fuzz_copy(&starts[fuzz_choose(input, ucs_static_array_size(starts))], 2);
    fuzz_resize(&address, sizeof(ucp_name_t));
    fuzz_damage(input, &address);
    return address;
}

/* What an entry gives back is an address too, for the same entry. */
static void fuzz_look_up(fuzz_input_t *input, struct fid_av *av, uint32_t format, fi_addr_t index)
{
    size_t      room = fuzz_number(input, 1), length = room;
    fuzz_blob_t address = {malloc(room), room}, text = {malloc(room), room};
    ucp_name_t  name;

    if ((fi_av_lookup(av, index, address.bytes, &length) == 0) && (length <= room)) {
        fuzz_resize(&address, length);
        FUZZ_CHECK(fab_address_read(format, address.bytes, length, &name) == 0);
        fi_av_straddr(av, address.bytes, (char *)text.bytes, &text.length);
    }
    free(text.bytes);
    free(address.bytes);
}

/* The call is given no length, and reads as much as the format and the family imply. */
static void fuzz_insert(fuzz_input_t *input, struct fid_av *av, uint32_t format)
{
    fuzz_blob_t address = fuzz_make_address(input, format);

    if (format != FI_ADDR_STR) {
        fuzz_resize(&address, sizeof(ucp_name_t));
        fuzz_resize(&address, fab_address_stride(format, address.bytes));
    }
    fi_av_insert(av, (format == FI_ADDR_STR) ? (void *)&address.bytes : address.bytes, 1, NULL, 0,
                 NULL);
    free(address.bytes);
}

static void fuzz_insert_range(fuzz_input_t *input, struct fid_av *av)
{
    unsigned   choice = fuzz_number(input, 1), nodes = choice % 8, services = choice / 8 % 8;
    char      *node = fuzz_make_text(input), *service = fuzz_make_text(input);
    fi_addr_t *indexes = malloc(sizeof(*indexes) * nodes * services);

    FUZZ_CHECK(fi_av_insertsym(av, node, nodes, (choice & 64) ? NULL : service, services, indexes,
                               0, NULL) <= (int)(nodes * services));
    free(indexes);
    free(service);
    free(node);
}

static void fuzz_vector(fuzz_input_t *input)
{
    unsigned       which  = fuzz_choose(input, ucs_static_array_size(fuzz_formats));
    uint32_t       format = fuzz_formats[which];
    struct fid_av *av;

    fuzz_domain_open(&fuzz_domains[which], format, FI_MSG);
    FUZZ_CHECK(fi_av_open(fuzz_domains[which].domain, &(struct fi_av_attr){0}, &av, NULL) == 0);
    for (int steps = 0; (input->left > 0) && (steps < 8); ++steps) {
        unsigned  step  = fuzz_number(input, 1);
        fi_addr_t index = step / 4 % 4;

        if (step % 4 == 0) {
            fuzz_insert(input, av, format);
        } else if (step % 4 == 1) {
            fuzz_insert_range(input, av);
        } else if (step % 4 == 2) {
            fuzz_look_up(input, av, format, index);
        } else {
            fi_av_remove(av, &index, 1, 0);
        }
    }
    FUZZ_CHECK(fi_close(&av->fid) == 0);
}

static void fuzz_hint_address(fuzz_input_t *input, uint32_t format, void **bytes_p,
                              size_t *length_p)
{
    fuzz_blob_t address = fuzz_make_address(input, format);

    fuzz_damage(input, &address);
    *bytes_p  = address.bytes;
    *length_p = address.length;
}

static void fuzz_discovery(fuzz_input_t *input)
{
    struct fi_info *hints   = fi_allocinfo(), *list;
    unsigned        choice  = fuzz_number(input, 1);
    char           *node    = (choice & 1) ? fuzz_make_text(input) : NULL;
    char           *service = (choice & 2) ? fuzz_make_text(input) : NULL;

    hints->addr_format = fuzz_formats[fuzz_choose(input, ucs_static_array_size(fuzz_formats))];
    if (choice & 4) {
        fuzz_hint_address(input, hints->addr_format, &hints->src_addr, &hints->src_addrlen);
    }
    if (choice & 8) {
        fuzz_hint_address(input, hints->addr_format, &hints->dest_addr, &hints->dest_addrlen);
    }
    if (choice & 16) {
        hints->domain_attr->name = (choice & 32) ? strdup("lo") : fuzz_make_text(input);
    }

    if (fi_prov_ini()->getinfo(FUZZ_API, node, service, (choice & 64) ? FI_SOURCE : 0, hints,
                               &list) == 0) {
        fuzz_touch(list->src_addr, list->src_addrlen);
        fuzz_touch(list->dest_addr, list->dest_addrlen);
        fi_freeinfo(list);
    }
    fi_freeinfo(hints);
    free(service);
    free(node);
}

/* Connection data. A card or a reply may bring more than the provider itself would send. */

static void fuzz_read_event(fuzz_input_t *input, struct fid_eq *eq)
{
    size_t                 room  = fuzz_length(input);
    void                  *bytes = malloc(room);
    struct fi_eq_err_entry error = {.err_data = bytes, .err_data_size = room};
    uint32_t               type;
    ssize_t                result = fi_eq_read(eq, &type, bytes, room, 0);

    FUZZ_CHECK(result <= (ssize_t)room);
    if (result == -FI_EAVAIL) {
        FUZZ_CHECK(fi_eq_readerr(eq, &error, 0) == sizeof(error));
        fuzz_touch(error.err_data, error.err_data_size);
    }
    free(bytes);
}

static void fuzz_connection_data(fuzz_input_t *input)
{
    fuzz_blob_t    priv_data = {0};
    struct fid_eq *eq;

    fuzz_domain_open(&fuzz_domains[0], fuzz_formats[0], FI_MSG);
    FUZZ_CHECK(fi_eq_open(fuzz_domains[0].fabric, &(struct fi_eq_attr){0}, &eq, NULL) == 0);
    fuzz_resize(&priv_data, fuzz_length(input) % (UCP_PRIV_DATA_MAX + 1));
    if (fuzz_choose(input, 2) == 0) {
        fab_eq_post_cm((fab_eq_t *)eq, FI_CONNECTED, NULL, NULL, priv_data.bytes, priv_data.length);
    } else {
        fab_eq_post_error((fab_eq_t *)eq,
                          &(struct fi_eq_err_entry){.err           = FI_ECONNREFUSED,
                                                    .err_data      = priv_data.bytes,
                                                    .err_data_size = priv_data.length});
    }
    free(priv_data.bytes);

    fuzz_read_event(input, eq);
    FUZZ_CHECK(fi_close(&eq->fid) == 0);
}

void fuzz_provider(fuzz_input_t *input)
{
    static void (*const parts[])(fuzz_input_t *) = {fuzz_provider_ep, fuzz_vector, fuzz_discovery,
                                                    fuzz_connection_data};

    parts[fuzz_choose(input, ucs_static_array_size(parts))](input);
}

/* The kinds of endpoint that the provider has, the most that each can do, and the rules by which
 * hints select and shape them. Addresses and endpoint names are in info.c. Nothing here has state.
 */
#ifndef FAB_ATTRS_H
#define FAB_ATTRS_H

#include <ucs/datastruct/string_buffer.h>

#include <rdma/fabric.h>

/* An fi_info's attributes by value. Those that a program left out are zero, which means "any". */
typedef struct {
    uint64_t              caps;
    struct fi_tx_attr     tx_attr;
    struct fi_rx_attr     rx_attr;
    struct fi_ep_attr     ep_attr;
    struct fi_domain_attr domain_attr;
} fab_attrs_t;

/* Best first. */
typedef enum {
    FAB_KIND_RDM,
    FAB_KIND_MSG,
    FAB_KIND_DGRAM,
    FAB_KIND_RAW,
    FAB_KIND_LAST
} fab_ep_kind_t;

extern const char *const fab_ep_kind_names[FAB_KIND_LAST];

/* The largest raw datagram: what an Ethernet frame holds over IPv4. IPv6 fragments the last 20. */
enum { FAB_RAW_SIZE = 1472 };

/* Gives the most that may be asked of a kind. */
void fab_attrs_limits(fab_ep_kind_t kind, fab_attrs_t *limits);

/* hints may be NULL. If they are not met, `why` gets the first that is not. */
int fab_attrs_meet(const fab_attrs_t *limits, uint32_t version, const struct fi_info *hints,
                   ucs_string_buffer_t *why);

/* Fills the attributes of a result from fi_allocinfo(), for hints that are met. It gives the
 * sizes of authorization keys, and leaves the keys for the caller to copy. */
void fab_attrs_fill(const fab_attrs_t *limits, uint32_t version, const struct fi_info *hints,
                    struct fi_info *info);

#endif

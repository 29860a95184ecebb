/* The kinds of endpoint that the provider offers, and the rules by which hints select and shape
 * them. Addresses and names are info.c's business. Nothing here has state. */
#ifndef FAB_OFFER_H
#define FAB_OFFER_H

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
    FAB_OFFER_RDM,
    FAB_OFFER_MSG,
    FAB_OFFER_DGRAM,
    FAB_OFFER_RAW,
    FAB_OFFER_LAST
} fab_offer_t;

extern const char *const fab_offer_names[FAB_OFFER_LAST];

/* The largest raw datagram: what an Ethernet frame holds over IPv4. IPv6 fragments the last 20. */
enum { FAB_RAW_SIZE = 1472 };

/* Gives the most that may be asked of an offer. */
void fab_offer_limits(fab_offer_t offer, fab_attrs_t *limits);

/* hints may be NULL. If they are not met, `why` gets the first that is not. */
int fab_offer_meets(const fab_attrs_t *limits, uint32_t version, const struct fi_info *hints,
                    ucs_string_buffer_t *why);

/* Fills the attributes of a result from fi_allocinfo(), for hints that are met. It gives the
 * sizes of authorization keys, and leaves the keys for the caller to copy. */
void fab_offer_fill(const fab_attrs_t *limits, uint32_t version, const struct fi_info *hints,
                    struct fi_info *info);

#endif

/* Registration makes memory reachable by a device. All of the program's memory is registered here:
 * for a region, for a rendezvous or another single transfer, and for uct_md_mem_reg(). Any thread
 * may call these functions.
 *
 * Nothing is cached: a registration ends with its last reference, so none can be stale. */
#ifndef UCT_REGISTRATION_H
#define UCT_REGISTRATION_H

#include "component.h"

BEGIN_C_DECLS

/* What the device may do with the memory. It may always read it on this process's behalf. */
enum {
    UCT_REG_LOCAL_WRITE  = UCS_BIT(0),
    UCT_REG_REMOTE_READ  = UCS_BIT(1),
    UCT_REG_REMOTE_WRITE = UCS_BIT(2)
};

enum { UCT_MEMH_MAX_DOMAINS = 8 };

/* A protection domain: a device's registrations, which all of the process's workers can use. */
typedef struct {
    const uct_reg_ops_t *ops;
    uint16_t             id; /* never 0; its keys hold on the peer's links with this peer_domain */
} uct_reg_domain_t;

typedef struct {
    uct_reg_domain_t *domain;
    void             *address;
    size_t            length;
    unsigned          access;
    unsigned          refs;

    /* Set by the domain's `reg`. */
    uint32_t local_key, remote_key;
    void    *handle;
} uct_registration_t;

struct uct_reg_ops {
    /* A reference to a device's domain, or NULL if that device is to register nothing. `config` is
     * the component's interface config. */
    uct_reg_domain_t *(*open_domain)(const void *config, const char *dev_name);
    void (*close_domain)(uct_reg_domain_t *domain);

    /* Logs why it refuses. */
    ucs_status_t (*reg)(uct_registration_t *registration);

    /* On return no peer's access touches the memory. An access that comes later fails its link. */
    void (*dereg)(uct_registration_t *registration);
};

/* A memory handle: a range of memory, with its registration in each domain that has needed one. */
typedef struct {
    uct_md_h                 md; /* set only by uct_md_mem_reg() */
    void                    *address;
    size_t                   length;
    unsigned                 access;
    uct_segment_t           *segment; /* that holds the memory, or NULL */
    const uct_segment_ops_t *segment_ops;
    uct_registration_t      *registrations[UCT_MEMH_MAX_DOMAINS]; /* set in order, each once */
} uct_memh_t;

/* A reference to a registration that covers the range, or NULL: copy the bytes instead. The caller
 * keeps the domain open for as long as it has the reference. */
uct_registration_t *uct_registration_get(uct_reg_domain_t *domain, const void *address,
                                         size_t length, unsigned access);

/* Takes another reference, and returns `registration`, which may be NULL. */
uct_registration_t *uct_registration_hold(uct_registration_t *registration);

/* Gives up a reference, unless *registration_p is NULL, and clears the pointer. */
void uct_registration_put(uct_registration_t **registration_p);

/* Gives the handle memh->length bytes of a new segment, at memh->address unless that is NULL. */
ucs_status_t uct_memh_alloc_segment(uct_memh_t *memh, const uct_component_t *component,
                                    const void *config);

/* Registers the range with a device, which locks its pages. Does nothing if the device has it
 * already, needs no registration or refuses, or if the handle is full. */
void uct_memh_register(uct_memh_t *memh, const uct_component_t *component, const void *config,
                       const char *dev_name);

/* Ends the handle's registrations, and frees its segment. */
void uct_memh_cleanup(uct_memh_t *memh);

END_C_DECLS

#endif

/* Counts the references to registrations, and keeps those of a memory handle. */
#include "registration.h"

#include <ucs/sys/atomic.h>

#include <stdlib.h>

uct_registration_t *uct_registration_get(uct_reg_domain_t *domain, const void *address,
                                         size_t length, unsigned access)
{
    uct_registration_t *registration = malloc(sizeof(*registration));

    if (registration == NULL) {
        return NULL;
    }

    *registration = (uct_registration_t){.domain  = domain,
                                         .address = (void *)address,
                                         .length  = length,
                                         .access  = access,
                                         .refs    = 1};
    if (domain->ops->reg(registration) != UCS_OK) {
        free(registration);
        return NULL;
    }
    return registration;
}

uct_registration_t *uct_registration_hold(uct_registration_t *registration)
{
    if (registration != NULL) {
        __atomic_fetch_add(&registration->refs, 1, __ATOMIC_RELAXED);
    }
    return registration;
}

void uct_registration_put(uct_registration_t **registration_p)
{
    uct_registration_t *registration = *registration_p;

    *registration_p = NULL;
    if ((registration != NULL) &&
        (__atomic_sub_fetch(&registration->refs, 1, __ATOMIC_ACQ_REL) == 0)) {
        registration->domain->ops->dereg(registration);
        free(registration);
    }
}

ucs_status_t uct_memh_alloc_segment(uct_memh_t *memh, const uct_component_t *component,
                                    const void *config)
{
    ucs_status_t status =
        component->segment_ops->alloc(config, memh->address, memh->length, &memh->segment);

    if (status == UCS_OK) {
        memh->segment_ops = component->segment_ops;
        memh->address     = memh->segment->address;
    }
    return status;
}

void uct_memh_register(uct_memh_t *memh, const uct_component_t *component, const void *config,
                       const char *dev_name)
{
    uct_registration_t *made = NULL;
    uct_reg_domain_t   *domain;

    if ((component->reg_ops == NULL) || (memh->length == 0) || (memh->access == 0) ||
        ((domain = component->reg_ops->open_domain(config, dev_name)) == NULL)) {
        return;
    }

    /* Another thread may be filling the same handle, so the first free entry is taken atomically.
     * The handle then owns the reference to the domain too. */
    for (unsigned i = 0; i < UCT_MEMH_MAX_DOMAINS; ++i) {
        uct_registration_t *entry = ucs_load_acquire(&memh->registrations[i]);

        if ((entry == NULL) && (made == NULL)) {
            made = uct_registration_get(domain, memh->address, memh->length, memh->access);
        }
        if ((entry == NULL) && (made != NULL) &&
            __atomic_compare_exchange_n(&memh->registrations[i], &entry, made, 0, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
            return;
        }
        if ((entry == NULL) || (entry->domain == domain)) {
            break;
        }
    }
    uct_registration_put(&made);
    domain->ops->close_domain(domain);
}

void uct_memh_cleanup(uct_memh_t *memh)
{
    for (unsigned i = 0; (i < UCT_MEMH_MAX_DOMAINS) && (memh->registrations[i] != NULL); ++i) {
        uct_reg_domain_t *domain = memh->registrations[i]->domain;

        uct_registration_put(&memh->registrations[i]);
        domain->ops->close_domain(domain);
    }
    if (memh->segment != NULL) {
        memh->segment_ops->free(memh->segment);
    }
}

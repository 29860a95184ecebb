/* The libfabric provider, which is linked in and entered directly. */
#ifndef FUZZ_PROVIDER_H
#define FUZZ_PROVIDER_H

#include "fuzz.h"

#include <rdma/fi_domain.h>

typedef struct {
    struct fi_info    *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
} fuzz_domain_t;

/* Does nothing to one that is open. It lasts as long as the process. */
void fuzz_domain_open(fuzz_domain_t *domain, uint32_t format, uint64_t caps);

void fuzz_provider_ep(fuzz_input_t *input);

#endif

/* Authorization keys: which one an object has, and what is refused. The engine sees a key only as a
 * worker's secret (ucp/wireup/secret.h). Nothing here has state, and each failure is logged. */
#ifndef FAB_AUTH_H
#define FAB_AUTH_H

#include <fabric/base/objects.h>
#include <ucp/config/secret.h>

enum { FAB_AUTH_KEY_MAX = 256 };

/* FI_AV_AUTH_KEY, which libfabric 1.20 added: as a size, it asks for a key for each peer. */
#define FAB_AV_AUTH_KEY SIZE_MAX

/* For an `info` that fab_info_check() has passed. */
int fab_auth_check_domain(const fab_fabric_t *fabric, const struct fi_info *info);

/* An endpoint's key, which may be none: its own, or else its domain's. A passive endpoint has no
 * domain, and gives NULL. */
int fab_auth_key_of(const fab_fabric_t *fabric, const fab_domain_t *domain,
                    const struct fi_info *info, ucp_secret_t *key);

/* Whether the peers of an endpoint with this key may use the domain's regions. */
int fab_auth_admits_to_regions(const fab_domain_t *domain, const ucp_secret_t *key);

int fab_auth_check_region(const fab_domain_t *domain, const struct fi_mr_attr *attr);
int fab_auth_check_raw(const fab_domain_t *domain);

#endif

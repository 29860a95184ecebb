/* Chooses the paths of a session's further lanes. A rail is a pair of devices, one at each end. */
#ifndef UCP_RAILS_H
#define UCP_RAILS_H

#include <ucp/session/bundle.h>

BEGIN_C_DECLS

/* At the connector: offers the peer up to so many lanes of each pairing. */
void ucp_rails_offer_lanes(ucp_bundle_t *bundle, int direction, const unsigned *counts);

END_C_DECLS

#endif

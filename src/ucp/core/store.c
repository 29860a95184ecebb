/* The pools behind the smaller blocks of received data. */
#include "store.h"

ucs_status_t ucp_store_init(ucp_worker_t *worker)
{
    static const size_t sizes[UCP_STORE_CLASSES] = {UCP_STORE_SMALL, UCP_STORE_MEDIUM};
    ucs_status_t        status                   = UCS_OK;

    for (unsigned i = 0; (i < UCP_STORE_CLASSES) && (status == UCS_OK); ++i) {
        status = ucp_pool_init(&worker->store_pools[i], "received data",
                               sizes[i] - UCP_STORE_OVERHEAD + UCP_STORE_RECORD);
    }
    return status;
}

void ucp_loan_recall_all(ucp_worker_t *worker)
{
    while (!ucs_list_is_empty(&worker->loans)) {
        ucp_loan_t *loan = ucs_list_head(&worker->loans, ucp_loan_t, list);

        loan->recall(loan);
    }
}

/* Transfers that wait for a counter: triggered operations, and the domain's deferred work. Each
 * keeps a copy of its description, and fires from a callback of the poller, so never inside the
 * engine. */
#include "xfer.h"

#include <ucs/debug/log.h>

#include <rdma/fi_trigger.h>

#include <stdlib.h>

typedef struct {
    ucs_list_link_t list; /* in its counter */
    ucs_list_link_t in_domain;
    fab_counter_t  *counter;
    uint64_t        threshold;
    const void     *work;       /* the program's name for it, if it is deferred work */
    fab_ep_t       *ep;         /* NULL for work on a counter, which is then xfer.counter */
    enum fi_op_type op_type;    /* of such work; its value is xfer.data */
    int             is_blocked; /* it is due, and has left its counter's list */
    fab_xfer_t      xfer;
    uint8_t         injected[];
} fab_trigger_t;

static void fab_trigger_free(fab_trigger_t *trigger)
{
    trigger->counter->domain->num_blocked -= trigger->is_blocked;
    ucs_list_del(&trigger->list);
    ucs_list_del(&trigger->in_domain);
    fab_counter_assign(&trigger->counter, NULL);
    fab_counter_assign(&trigger->xfer.counter, NULL);
    free(trigger);
}

static void fab_trigger_report(fab_trigger_t *trigger, int error)
{
    fab_ep_t      *ep      = trigger->ep;
    fab_request_t *request = fab_xfer_request(ep, &trigger->xfer);

    if (request == NULL) {
        ucs_error("out of memory: a triggered operation has ended (%s) with no entry",
                  fi_strerror(error));
        return;
    }

    fab_request_fail(request, error, UCS_OK);
    fab_request_finish(request, (trigger->xfer.kind & FI_RECV) ? fab_recv_cq(ep) : ep->tx.cq);
}

/* The trigger's peer may not be reached until the program has read of a loss. The domain's list
 * keeps such triggers in the order in which they fell due. */
static void fab_trigger_block(fab_trigger_t *trigger)
{
    fab_domain_t *domain = trigger->ep->domain;

    if (!trigger->is_blocked) {
        trigger->is_blocked = 1;
        ++domain->num_blocked;
        ucs_list_del_init(&trigger->list);
        ucs_list_del(&trigger->in_domain);
        ucs_list_add_tail(&domain->work, &trigger->in_domain);
    }
}

static void fab_trigger_fire(fab_trigger_t *trigger)
{
    fab_counter_t *target = trigger->xfer.counter;
    int            result;

    if (trigger->ep == NULL) {
        fab_counter_put(target, &target->value,
                        trigger->xfer.data +
                            ((trigger->op_type == FI_OP_CNTR_ADD) ? target->value : 0));
    } else if ((result = fab_xfer_start(trigger->ep, &trigger->xfer)) == -FI_EAGAIN) {
        fab_trigger_block(trigger);
        return;
    } else if (result != 0) {
        fab_trigger_report(trigger, -result);
    }
    fab_trigger_free(trigger);
}

void fab_trigger_retry_blocked(fab_callback_t *callback)
{
    fab_domain_t  *domain = ucs_container_of(callback, fab_domain_t, retry_blocked);
    fab_trigger_t *trigger, *next;

    ucs_list_for_each_safe (trigger, next, &domain->work, in_domain) {
        if (trigger->is_blocked) {
            fab_trigger_fire(trigger);
        }
    }
}

/* Failures count toward the threshold of deferred work only. If firing moves the counter, this
 * function runs again. */
static void fab_trigger_fire_due(fab_callback_t *callback)
{
    fab_counter_t *counter = ucs_container_of(callback, fab_counter_t, callback);
    const uint64_t value = counter->value, total = counter->value + counter->errors;
    fab_trigger_t *trigger, *next;

    ucs_list_for_each_safe (trigger, next, &counter->triggers, list) {
        if (trigger->threshold > total) {
            return;
        }
        if ((trigger->work != NULL) || (trigger->threshold <= value)) {
            fab_trigger_fire(trigger);
        }
    }
}

/* `model` has all but the lists and the references. */
static int fab_trigger_queue(fab_domain_t *domain, const fab_trigger_t *model)
{
    fab_counter_t *counter = model->counter;
    int            injects =
        (model->ep != NULL) && (model->xfer.flags & FI_INJECT) && !(model->xfer.kind & FI_RECV);
    ucs_list_link_t *before;
    fab_trigger_t   *trigger;

    if ((counter == NULL) || (counter->domain != domain) ||
        ((model->xfer.counter != NULL) && (model->xfer.counter->domain != domain))) {
        return -FI_EINVAL;
    }

    trigger = malloc(sizeof(*trigger) + (injects ? model->xfer.iov.length : 0));
    if (trigger == NULL) {
        return -FI_ENOMEM;
    }

    *trigger         = *model;
    trigger->counter = trigger->xfer.counter = NULL;
    fab_counter_assign(&trigger->counter, counter);
    fab_counter_assign(&trigger->xfer.counter, model->xfer.counter);
    trigger->xfer.flags |= FAB_DUE;
    if (injects) {
        fab_iov_gather(trigger->injected, &model->xfer.iov);
        trigger->xfer.iov.count      = 1;
        trigger->xfer.iov.entries[0] = (ucp_dt_iov_t){trigger->injected, model->xfer.iov.length};
    }

    /* Thresholds mostly rise, so the search starts at the end. */
    before = counter->triggers.prev;
    while ((before != &counter->triggers) &&
           (ucs_container_of(before, fab_trigger_t, list)->threshold > trigger->threshold)) {
        before = before->prev;
    }
    ucs_list_add_head(before, &trigger->list);
    ucs_list_add_tail(&domain->work, &trigger->in_domain);
    counter->callback.run = fab_trigger_fire_due;
    fab_poller_defer(&domain->poller, &counter->callback);
    return 0;
}

int fab_trigger_add(fab_ep_t *ep, const fab_xfer_t *xfer)
{
    const struct fi_triggered_context *context = xfer->context;

    if (context == NULL) {
        return -FI_EINVAL;
    }
    if (context->event_type != FI_TRIGGER_THRESHOLD) {
        return -FI_ENOSYS;
    }
    return fab_trigger_queue(
        ep->domain, &(fab_trigger_t){.counter   = (fab_counter_t *)context->trigger.threshold.cntr,
                                     .threshold = context->trigger.threshold.threshold,
                                     .ep        = ep,
                                     .xfer      = *xfer});
}

int fab_trigger_cancel(fab_ep_t *ep, void *context)
{
    fab_trigger_t *trigger;

    ucs_list_for_each (trigger, &ep->domain->work, in_domain) {
        if ((trigger->ep == ep) && (trigger->xfer.context == context)) {
            fab_trigger_report(trigger, FI_ECANCELED);
            fab_trigger_free(trigger);
            return 1;
        }
    }
    return 0;
}

void fab_trigger_drop_all(fab_ep_t *ep)
{
    fab_trigger_t *trigger, *next;

    ucs_list_for_each_safe (trigger, next, &ep->domain->work, in_domain) {
        if (trigger->ep == ep) {
            fab_trigger_free(trigger);
        }
    }
}

/* Deferred work. */

static int fab_work_describe(const struct fi_deferred_work *work, fab_xfer_t *xfer,
                             struct fid_ep **ep_p)
{
    enum fi_op_type type = work->op_type;

    switch (type) {
    case FI_OP_RECV:
    case FI_OP_SEND:
        *ep_p = work->op.msg->ep;
        return fab_xfer_of_message(xfer, FI_MSG | ((type == FI_OP_RECV) ? FI_RECV : FI_SEND),
                                   FAB_AS_TAGGED(&work->op.msg->msg), work->op.msg->flags);
    case FI_OP_TRECV:
    case FI_OP_TSEND:
        *ep_p = work->op.tagged->ep;
        return fab_xfer_of_message(xfer, FI_TAGGED | ((type == FI_OP_TRECV) ? FI_RECV : FI_SEND),
                                   &work->op.tagged->msg, work->op.tagged->flags);
    case FI_OP_READ:
    case FI_OP_WRITE:
        *ep_p = work->op.rma->ep;
        return fab_xfer_of_rma(xfer, (type == FI_OP_READ) ? FI_READ : FI_WRITE, &work->op.rma->msg,
                               work->op.rma->flags);
    case FI_OP_ATOMIC:
        *ep_p = work->op.atomic->ep;
        return fab_xfer_of_atomic(xfer, &work->op.atomic->msg, NULL, NULL, work->op.atomic->flags);
    case FI_OP_FETCH_ATOMIC:
        *ep_p = work->op.fetch_atomic->ep;
        return fab_xfer_of_atomic(xfer, &work->op.fetch_atomic->msg, &work->op.fetch_atomic->fetch,
                                  NULL, work->op.fetch_atomic->flags);
    case FI_OP_COMPARE_ATOMIC:
        *ep_p = work->op.compare_atomic->ep;
        return fab_xfer_of_atomic(
            xfer, &work->op.compare_atomic->msg, &work->op.compare_atomic->fetch,
            &work->op.compare_atomic->compare, work->op.compare_atomic->flags);
    default:
        return -FI_ENOSYS;
    }
}

static int fab_work_set_transfer(fab_domain_t *domain, const struct fi_deferred_work *work,
                                 fab_trigger_t *model)
{
    struct fid_ep *fid    = NULL;
    int            result = fab_work_describe(work, &model->xfer, &fid);

    if (result != 0) {
        return result;
    }
    if ((fid == NULL) || (fab_ep_of(fid)->domain != domain)) {
        return -FI_EINVAL;
    }

    model->ep           = fab_ep_of(fid)->base;
    model->xfer.flags   = (model->xfer.flags & ~FAB_OWN_FLAGS) | FAB_DEFERRED;
    model->xfer.counter = (fab_counter_t *)work->completion_cntr;
    return (fid->msg == &fab_msg_ops) ? fab_xfer_check(model->ep, &model->xfer) : -FI_EOPNOTSUPP;
}

static int fab_work_queue(fab_domain_t *domain, const struct fi_deferred_work *work)
{
    fab_trigger_t model = {.counter   = (fab_counter_t *)work->triggering_cntr,
                           .threshold = work->threshold,
                           .work      = work,
                           .op_type   = work->op_type};

    if (work->op.msg == NULL) {
        return -FI_EINVAL;
    }
    if ((work->op_type != FI_OP_CNTR_SET) && (work->op_type != FI_OP_CNTR_ADD)) {
        return fab_work_set_transfer(domain, work, &model) ?: fab_trigger_queue(domain, &model);
    }

    model.xfer.counter = (fab_counter_t *)work->op.cntr->cntr;
    model.xfer.data    = work->op.cntr->value;
    return ((model.xfer.counter != NULL) && (work->completion_cntr == NULL))
               ? fab_trigger_queue(domain, &model)
               : -FI_EINVAL;
}

static int fab_work_cancel(fab_domain_t *domain, const struct fi_deferred_work *work)
{
    fab_trigger_t *trigger;

    ucs_list_for_each (trigger, &domain->work, in_domain) {
        if (trigger->work == work) {
            fab_trigger_free(trigger);
            return 0;
        }
    }
    return -FI_ENOENT;
}

/* All of it, or what waits for the counter that `work` names. */
static int fab_work_flush(fab_domain_t *domain, const struct fi_deferred_work *work)
{
    const struct fid_cntr *only = (work != NULL) ? work->triggering_cntr : NULL;
    fab_trigger_t         *trigger, *next;

    ucs_list_for_each_safe (trigger, next, &domain->work, in_domain) {
        if ((trigger->work != NULL) && ((only == NULL) || (only == &trigger->counter->fid))) {
            fab_trigger_free(trigger);
        }
    }
    return 0;
}

int fab_work_control(fab_domain_t *domain, int command, void *arg)
{
    int result;

    if ((arg == NULL) && (command != FI_FLUSH_WORK)) {
        return -FI_EINVAL;
    }

    fab_poller_enter(&domain->poller);
    result = (command == FI_QUEUE_WORK)    ? fab_work_queue(domain, arg)
             : (command == FI_CANCEL_WORK) ? fab_work_cancel(domain, arg)
                                           : fab_work_flush(domain, arg);
    fab_poller_leave(&domain->poller);
    return result;
}

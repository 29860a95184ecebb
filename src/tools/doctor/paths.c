/* Decides which paths to try, and what their outcomes mean. Both sides go through the same list, so
 * they need no word between trials. */

#include "doctor.h"

#include <ucs/sys/inet.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sys.h>
#include <uct/components.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* What a side tells the other of itself. */
typedef struct {
    const char *name;
    json_int_t  host_id;
    json_int_t  net_id;
    json_t     *resources; /* pairs of transport and device */
    json_t     *loopbacks; /* these two are sets of devices */
    json_t     *bridges;   /* and the others whose addresses are doubtful */
} doctor_host_t;

typedef struct {
    const uct_component_t *component; /* NULL if this side has no such transport */
    const char            *transport;
    const char            *device;
} doctor_resource_t;

static doctor_resource_t doctor_resource(json_t *resources, size_t index)
{
    doctor_resource_t resource = {NULL, "", ""};

    json_unpack(json_array_get(resources, index), "[ss]", &resource.transport, &resource.device);
    resource.component = uct_component_find(resource.transport);
    return resource;
}

int doctor_has_resource(json_t *resources, const char *transport, const char *device)
{
    for (size_t i = 0; i < json_array_size(resources); ++i) {
        doctor_resource_t resource = doctor_resource(resources, i);

        if (((transport == NULL) || (strcmp(resource.transport, transport) == 0)) &&
            ((device == NULL) || (strcmp(resource.device, device) == 0))) {
            return 1;
        }
    }
    return 0;
}

static const char *doctor_step_name(doctor_step_t step)
{
    return (step == DOCTOR_STEP_OPEN)    ? "it cannot be opened"
           : (step == DOCTOR_STEP_SHORT) ? "nothing gets through"
                                         : "a short message arrives, but one of 1 MiB does not";
}

/* The built-in transports take their range from TCP's. */
static int doctor_has_port_range(const ucs_config_global_list_entry_t *table)
{
    return ucs_config_parser_has_field(table->table, NULL, "PORT_RANGE") ||
           ucs_config_parser_has_field(table->table, NULL, "TCP_PORT_RANGE");
}

/* The caller frees the result. */
static char *doctor_path_remedy(const doctor_resource_t *resource, doctor_step_t step,
                                const char *host)
{
    const ucs_config_global_list_entry_t *table = resource->component->iface_config;
    const char                           *twin  = resource->component->twin;
    int is_network = (resource->component->dev_type == UCT_DEVICE_TYPE_NET);

    if (!is_network || (step == DOCTOR_STEP_OPEN)) {
        return tool_format("mend that cause, or do without the transport: UCX_TLS=^%s%s%s",
                           resource->transport, (twin != NULL) ? "," : "", twin ?: "");
    }
    if (step == DOCTOR_STEP_LONG) {
        return tool_format(
            "check that both hosts, and every switch between them, have the same MTU on %s; "
            "until it is mended, set UCX_TLS=^%s",
            resource->device, resource->transport);
    }
    if (doctor_has_port_range(table)) {
        return tool_format(
            "set UCX_%sPORT_RANGE on %s and let those ports through its firewall; or, "
            "if no route leads to that device, leave it out there: UCX_NET_DEVICES=^%s",
            table->prefix ?: "", host, resource->device);
    }
    return tool_format(
        "check that both hosts are on one fabric and that no firewall parts them; or "
        "leave the device out on %s: UCX_NET_DEVICES=^%s",
        host, resource->device);
}

static void doctor_report_path(const doctor_resource_t *resource, const doctor_outcome_t *outcome,
                               doctor_verdict_t if_failed, const char *where, const char *host)
{
    char *check  = tool_format("%s/%s", resource->transport, resource->device);
    char *remedy = doctor_path_remedy(resource, outcome->step, host);

    if ((outcome->step == DOCTOR_STEP_DONE) && (outcome->detail[0] != '\0') &&
        (resource->component->dev_type == UCT_DEVICE_TYPE_NET)) {
        doctor_report(DOCTOR_WARNING, check, "mend that cause, which would slow a job",
                      "%s, short and long messages arrive, but %s", where, outcome->detail);
    } else if (outcome->step == DOCTOR_STEP_DONE) {
        doctor_report(DOCTOR_OK, check, NULL, "%s, short and long messages arrive", where);
    } else {
        doctor_report(if_failed, check, remedy, "%s, %s: %s", where,
                      doctor_step_name(outcome->step), outcome->detail);
    }
    free(remedy);
    free(check);
}

/* This host. The helper is the caller, as a child needs leave to read its parent's memory, just as
 * ranks do to read each other's; a parent needs none. */

static void doctor_try_locally(const doctor_talk_t *talk, const doctor_resource_t *resource)
{
    doctor_outcome_t outcome;

    if (talk->peer == NULL) {
        doctor_trial_call(talk, resource->component);
        return;
    }

    outcome = doctor_trial_answer(talk, resource->component, resource->device);
    doctor_report_path(resource, &outcome, DOCTOR_FAULT, "within this host", ucs_get_host_name());
    if ((outcome.step == DOCTOR_STEP_DONE) &&
        (resource->component->dev_type == UCT_DEVICE_TYPE_SHM) &&
        (resource->component->direct_names != NULL)) {
        doctor_judge_direct_copy(outcome.detail);
    }
}

void doctor_check_local_paths(json_t *resources, int timeout)
{
    doctor_talk_t talk = {.timeout = timeout};
    int           ends[2];
    pid_t         helper;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        doctor_report(DOCTOR_FAULT, "sockets",
                      "raise 'ulimit -n', or allow Unix sockets in the sandbox",
                      "a pair of Unix sockets cannot be made: %s", strerror(errno));
        return;
    }

    helper    = tool_fork();
    talk.fd   = ends[helper == 0];
    talk.peer = (helper == 0) ? NULL : "the helper process";
    close(ends[helper != 0]);

    for (size_t i = 0; i < json_array_size(resources); ++i) {
        doctor_resource_t resource = doctor_resource(resources, i);

        if (resource.component->dev_type != UCT_DEVICE_TYPE_SELF) {
            doctor_try_locally(&talk, &resource);
        }
    }

    if (helper == 0) {
        _exit(0);
    }
    close(talk.fd);
    waitpid(helper, NULL, 0);
}

/* Two hosts. */

static json_t *doctor_describe_host(json_t *resources)
{
    json_t       *loopbacks = json_object(), *bridges = json_object();
    ucs_netdev_t *devices;
    unsigned      count;

    if (ucs_netdev_list(&devices, &count) == UCS_OK) {
        for (unsigned i = 0; i < count; ++i) {
            int is_local = 1, is_doubtful = 1;

            for (unsigned j = 0; j < devices[i].num_addrs; ++j) {
                is_local &= ucs_inet_is_loopback(&devices[i].addrs[j].addr);
                is_doubtful &= ucs_netdev_is_doubtful(&devices[i], &devices[i].addrs[j]);
            }
            if (is_doubtful) {
                json_object_set_new(is_local ? loopbacks : bridges, devices[i].name, json_true());
            }
        }
        ucs_netdev_list_free(devices, count);
    }
    return json_pack("{so sI sI sO so so so}", "name", doctor_text(ucs_get_host_name()), "host_id",
                     (json_int_t)ucs_sys_host_id(), "net_id", (json_int_t)ucs_sys_net_id(),
                     "resources", resources, "loopbacks", loopbacks, "bridges", bridges, "findings",
                     json_copy(doctor_report_findings()));
}

static doctor_host_t doctor_read_host(const doctor_talk_t *talk, json_t *message)
{
    doctor_host_t host;

    doctor_talk_require(talk, json_unpack(message, "{ss sI sI so so so}", "name", &host.name,
                                          "host_id", &host.host_id, "net_id", &host.net_id,
                                          "resources", &host.resources, "loopbacks",
                                          &host.loopbacks, "bridges", &host.bridges) == 0);
    return host;
}

/* Whether a resource is of a kind that could serve between these two. */
static int doctor_is_in_reach(const doctor_resource_t *resource, const doctor_host_t *from,
                              const doctor_host_t *to)
{
    switch (resource->component->dev_type) {
    case UCT_DEVICE_TYPE_NET:
        return (json_object_get(to->loopbacks, resource->device) == NULL) ||
               (from->net_id == to->net_id);
    case UCT_DEVICE_TYPE_SHM:
        return from->host_id == to->host_id;
    default:
        return 0;
    }
}

/* A job steps round a path that fails while another works. A bridge is often for containers only.
 */
static doctor_step_t doctor_try_remotely(const doctor_talk_t     *talk,
                                         const doctor_resource_t *resource,
                                         const doctor_host_t *from, const doctor_host_t *to,
                                         int is_answerer)
{
    int              is_bridge = (json_object_get(to->bridges, resource->device) != NULL);
    char            *where     = tool_format("from %s to %s", from->name, to->name);
    doctor_outcome_t outcome =
        is_answerer ? doctor_trial_answer(talk, resource->component, resource->device)
                    : doctor_trial_call(talk, resource->component);

    /* One that connects is chosen, and then loses the job's first long message. */
    doctor_report_path(resource, &outcome,
                       (outcome.step == DOCTOR_STEP_LONG) ? DOCTOR_FAULT
                       : is_bridge                        ? DOCTOR_NOTE
                                                          : DOCTOR_WARNING,
                       where, to->name);
    free(where);
    return outcome.step;
}

static void doctor_show_lanes(const doctor_talk_t *talk, const doctor_host_t *from,
                              const doctor_host_t *to, int is_answerer)
{
    doctor_outcome_t outcome =
        is_answerer ? doctor_trial_answer(talk, NULL, NULL) : doctor_trial_call(talk, NULL);

    if (outcome.step == DOCTOR_STEP_DONE) {
        doctor_report(DOCTOR_OK, "lanes", NULL, "from %s to %s, long messages took %s", from->name,
                      to->name, outcome.detail);
    } else {
        doctor_report(DOCTOR_FAULT, "lanes",
                      "name the devices whose paths work in UCX_NET_DEVICES, on both hosts",
                      "from %s to %s with every device, %s: %s", from->name, to->name,
                      doctor_step_name(outcome.step), outcome.detail);
    }
}

static void doctor_check_direction(const doctor_talk_t *talk, const doctor_host_t *from,
                                   const doctor_host_t *to, int is_answerer)
{
    unsigned counts[DOCTOR_STEP_DONE + 1] = {0}; /* of the paths that came to each step */

    for (size_t i = 0; i < json_array_size(to->resources); ++i) {
        doctor_resource_t resource = doctor_resource(to->resources, i);

        if (!doctor_has_resource(from->resources, resource.transport, NULL)) {
            doctor_report(DOCTOR_NOTE, "paths", NULL,
                          "%s has %s/%s, but %s has no %s, or leaves it out", to->name,
                          resource.transport, resource.device, from->name, resource.transport);
            continue;
        }

        doctor_talk_require(talk, resource.component != NULL);
        if (doctor_is_in_reach(&resource, from, to)) {
            ++counts[doctor_try_remotely(talk, &resource, from, to, is_answerer)];
        }
    }

    if (counts[DOCTOR_STEP_DONE] == 0) {
        doctor_report(DOCTOR_FAULT, "paths",
                      "mend one of the paths above, or let UCX_TLS and UCX_NET_DEVICES allow one "
                      "that both hosts have",
                      "no path leads from %s to %s", from->name, to->name);
    } else if (counts[DOCTOR_STEP_LONG] == 0) {
        doctor_show_lanes(talk, from, to, is_answerer);
    }
}

/* The server speaks first, so that neither blocks on a long message that the other is not reading.
 */
void doctor_check_remote_paths(const doctor_talk_t *talk, json_t *resources, int is_server)
{
    json_t       *ours   = doctor_describe_host(resources);
    json_t       *theirs = is_server ? NULL : doctor_talk_receive(talk);
    doctor_host_t here, there;

    doctor_talk_send(talk, json_incref(ours));
    theirs = theirs ?: doctor_talk_receive(talk);
    here   = doctor_read_host(talk, ours);
    there  = doctor_read_host(talk, theirs);
    doctor_talk_require(talk, doctor_report_merge(json_object_get(theirs, "findings")));

    for (int is_answerer = is_server, round = 0; round < 2; is_answerer = !is_answerer, ++round) {
        doctor_check_direction(talk, is_answerer ? &there : &here, is_answerer ? &here : &there,
                               is_answerer);
    }
    json_decref(theirs);
    json_decref(ours);
}

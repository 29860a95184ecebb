/* `weft doctor`: the command line, the connection of two hosts, and the order of the checks. */

#include "doctor.h"

#include <tools/oob.h>

#include <errno.h>
#include <stdlib.h>

enum { DOCTOR_OPTION_JSON = 256, DOCTOR_OPTION_SERVER, DOCTOR_OPTION_PEERS, DOCTOR_OPTION_TIMEOUT };

enum { DOCTOR_MAX_TIMEOUT = 600 };

typedef struct {
    int         as_json;
    int         is_server;
    const char *host;
    unsigned    port;
    long        num_peers;
    int         timeout;
} doctor_options_t;

static const char doctor_help[] =
    "Usage: weft doctor [OPTION...]            check this host\n"
    "       weft doctor [OPTION...] --server   check two hosts: run this on the first,\n"
    "       weft doctor [OPTION...] HOST       and then this on the second\n"
    "\n"
    "Tries each ability of a host, and each path between two, with your UCX_ settings.\n"
    "For each fault it gives the cause and the remedy.\n"
    "\n"
    "Options:\n"
    "      --json             Write the findings as JSON\n"
    "      --server           Wait for one client, on all addresses\n"
    "  -p, --port PORT        The server's port (default: 13338)\n"
    "      --peers N          How many peers a process must be able to have (default: 256)\n"
    "      --timeout SECONDS  How long a path may stay silent; the client's counts (default: 3)\n"
    "  -h, --help             Show this text\n"
    "\n"
    "Exit status: 0 all is well; 1 a fault, which may stop jobs; 2 a bad command line;\n"
    "3 only warnings, of what makes jobs slower.\n";

static void doctor_parse(int argc, char **argv, doctor_options_t *options)
{
    static const struct option long_options[] = {
        {"json", no_argument, NULL, DOCTOR_OPTION_JSON},
        {"server", no_argument, NULL, DOCTOR_OPTION_SERVER},
        {"port", required_argument, NULL, 'p'},
        {"peers", required_argument, NULL, DOCTOR_OPTION_PEERS},
        {"timeout", required_argument, NULL, DOCTOR_OPTION_TIMEOUT},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0}};
    int option;

    while ((option = tool_next_option(argc, argv, ":p:h", long_options)) >= 0) {
        switch (option) {
        case DOCTOR_OPTION_JSON:
            options->as_json = 1;
            break;
        case DOCTOR_OPTION_SERVER:
            options->is_server = 1;
            break;
        case DOCTOR_OPTION_PEERS:
            options->num_peers = tool_parse_number("--peers", optarg, 1, INT32_MAX);
            break;
        case DOCTOR_OPTION_TIMEOUT:
            options->timeout = tool_parse_number("--timeout", optarg, 1, DOCTOR_MAX_TIMEOUT);
            break;
        case 'p':
            options->port = tool_parse_number("-p", optarg, 1, UINT16_MAX);
            break;
        default:
            fputs(doctor_help, stdout);
            tool_flush();
            exit(0);
        }
    }

    options->host = argv[optind];
    if ((argc - optind) + options->is_server > 1) {
        tool_fail_usage("name one host, or give --server");
    }
}

static void doctor_accept(const doctor_options_t *options, doctor_talk_t *talk)
{
    json_t *request;

    talk->fd =
        tool_oob_serve(options->port, options->as_json ? stderr : stdout, doctor_talk_hello, NULL);
    talk->peer = "the client";
    request    = doctor_talk_receive(talk);
    doctor_talk_require(talk, (json_unpack(request, "{si}", "timeout", &talk->timeout) == 0) &&
                                  (talk->timeout > 0) && (talk->timeout <= DOCTOR_MAX_TIMEOUT));
    json_decref(request);
}

static void doctor_report_no_server(const doctor_options_t *options, int error)
{
    char *remedy = (error == ECONNREFUSED)
                       ? tool_format("start 'weft doctor --server -p %u' there", options->port)
                       : tool_format("check the address, and let TCP port %u through the firewall "
                                     "there, or choose an open one with -p on both sides",
                                     options->port);

    doctor_report(DOCTOR_FAULT, "meeting", remedy, "cannot connect to %s port %u: %s%s",
                  options->host, options->port, strerror(error),
                  (error == ETIMEDOUT) ? "; a firewall may be dropping it" : "");
    free(remedy);
}

/* Leaves talk->peer NULL if there is no server to talk to. */
static void doctor_connect(const doctor_options_t *options, doctor_talk_t *talk)
{
    talk->fd = tool_oob_connect(options->host, options->port, AF_UNSPEC, options->timeout);
    if (talk->fd < 0) {
        doctor_report_no_server(options, -talk->fd);
    } else if (!doctor_talk_hello(talk->fd, NULL)) {
        doctor_report(DOCTOR_FAULT, "meeting",
                      "run the same version of Weft on both hosts, or choose another port with -p",
                      "what listens on %s port %u is not this version of 'weft doctor'",
                      options->host, options->port);
    } else {
        tool_oob_settle(talk->fd);
        talk->peer = "the server";
        doctor_talk_send(talk, json_pack("{si}", "timeout", talk->timeout));
    }
}

int main(int argc, char **argv)
{
    doctor_options_t options = {.port = 13338, .num_peers = 256, .timeout = 3};
    doctor_talk_t    talk;
    json_t          *resources;

    tool_name = "weft doctor";
    doctor_parse(argc, argv, &options);
    doctor_report_start(options.as_json);
    doctor_log_capture();

    talk = (doctor_talk_t){.fd = -1, .timeout = options.timeout};
    if (options.is_server) {
        doctor_accept(&options, &talk);
    } else if (options.host != NULL) {
        doctor_connect(&options, &talk);
    }

    resources = doctor_check_settings();
    doctor_check_addons();
    doctor_check_limits(options.num_peers, doctor_check_rdma(resources));
    doctor_check_mpis();
    doctor_check_local_paths(resources, talk.timeout);
    if (talk.peer != NULL) {
        doctor_check_remote_paths(&talk, resources, options.is_server);
    }
    doctor_report_finish();
}

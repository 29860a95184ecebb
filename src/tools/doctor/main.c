/* `weft doctor`: the command line, the connection of two hosts, and the order of the checks. */

#include "doctor.h"

#include <tools/oob.h>
#include <tools/option.h>

#include <errno.h>
#include <stdlib.h>

enum { DOCTOR_MAX_TIMEOUT = 600 };

typedef struct {
    int         as_json;
    int         is_server;
    const char *host;
    long        port;
    long        num_peers;
    long        timeout;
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

static void doctor_print_help(void)
{
    fputs(doctor_help, stdout);
}

static void doctor_parse(int argc, char **argv, doctor_options_t *options)
{
    const tool_option_t table[] = {
        {.word = "json", .flag = &options->as_json},
        {.word = "server", .flag = &options->is_server},
        {'p', "port", .number = &options->port, .min = 1, .max = UINT16_MAX},
        {.word = "peers", .number = &options->num_peers, .min = 1, .max = INT32_MAX},
        {.word = "timeout", .number = &options->timeout, .min = 1, .max = DOCTOR_MAX_TIMEOUT},
        {'h', "help", .print = doctor_print_help},
        {0},
    };

    tool_options_read(argc, argv, table);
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
                       ? tool_format("start 'weft doctor --server -p %ld' there", options->port)
                       : tool_format("check the address, and let TCP port %ld through the firewall "
                                     "there, or choose an open one with -p on both sides",
                                     options->port);

    doctor_report(DOCTOR_FAULT, "meeting", remedy, "cannot connect to %s port %ld: %s%s",
                  options->host, options->port, strerror(error),
                  (error == ETIMEDOUT) ? "; a firewall may be dropping it" : "");
    free(remedy);
}

/* Leaves talk->peer NULL if there is no server to talk to. */
static void doctor_connect(const doctor_options_t *options, doctor_talk_t *talk)
{
    talk->fd = tool_oob_connect(options->host, options->port, AF_UNSPEC, options->timeout,
                                doctor_talk_hello, NULL);
    if (talk->fd == -EBADMSG) {
        doctor_report(DOCTOR_FAULT, "meeting",
                      "run the same version of Weft on both hosts, or choose another port with -p",
                      "what listens on %s port %ld is not this version of 'weft doctor'",
                      options->host, options->port);
    } else if (talk->fd < 0) {
        doctor_report_no_server(options, -talk->fd);
    } else {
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

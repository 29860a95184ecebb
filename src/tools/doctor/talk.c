/* The messages between the two sides: each is a length, in 4 little-endian bytes, and then JSON. */

#include "doctor.h"

#include <tools/oob.h>
#include <ucs/sys/endian.h>

#include <stdlib.h>
#include <unistd.h>

#define DOCTOR_HELLO "weft doctor 1\n"

enum {
    DOCTOR_MAX_MESSAGE = 1 << 20,

    /* The other side may be checking its own host, whose every path may time out. */
    DOCTOR_PATIENCE_SECONDS  = 60,
    DOCTOR_PATIENCE_TIMEOUTS = 20
};

int doctor_talk_hello(int fd, void *unused)
{
    char theirs[sizeof(DOCTOR_HELLO)] = "";

    return tool_oob_write(fd, DOCTOR_HELLO, strlen(DOCTOR_HELLO)) &&
           tool_oob_read(fd, theirs, strlen(DOCTOR_HELLO)) && (strcmp(theirs, DOCTOR_HELLO) == 0);
}

int doctor_talk_patience(const doctor_talk_t *talk)
{
    return DOCTOR_PATIENCE_SECONDS + (DOCTOR_PATIENCE_TIMEOUTS * talk->timeout);
}

static UCS_F_NORETURN void doctor_talk_abandon(const doctor_talk_t *talk, const char *cause,
                                               const char *remedy)
{
    if (talk->peer == NULL) {
        _exit(TOOL_EXIT_FAILURE);
    }
    doctor_report(DOCTOR_FAULT, "meeting", remedy, "%s %s, so the checks end here", talk->peer,
                  cause);
    doctor_report_finish();
}

static void doctor_talk_check_moved(const doctor_talk_t *talk, int is_moved)
{
    if (!is_moved) {
        doctor_talk_abandon(
            talk, "has ended or fallen silent",
            "see its output; if a transport crashed it, leave that one out with UCX_TLS=^NAME");
    }
}

void doctor_talk_require(const doctor_talk_t *talk, int is_valid)
{
    if (!is_valid) {
        doctor_talk_abandon(talk, "sent a message that is not valid",
                            "run the same version of Weft on both hosts");
    }
}

void doctor_talk_send(const doctor_talk_t *talk, json_t *message)
{
    char   *text = json_dumps(message, JSON_COMPACT);
    uint8_t length[4];

    if (text == NULL) {
        tool_fail("out of memory");
    }

    ucs_store_le32(length, strlen(text));
    doctor_talk_check_moved(talk, tool_oob_write(talk->fd, length, sizeof(length)) &&
                                      tool_oob_write(talk->fd, text, strlen(text)));
    free(text);
    json_decref(message);
}

json_t *doctor_talk_receive(const doctor_talk_t *talk)
{
    uint8_t head[4];
    json_t *message;
    size_t  length;
    char   *text;

    tool_oob_set_timeout(talk->fd, doctor_talk_patience(talk));
    doctor_talk_check_moved(talk, tool_oob_read(talk->fd, head, sizeof(head)));
    length = ucs_load_le32(head);
    doctor_talk_require(talk, length <= DOCTOR_MAX_MESSAGE);

    text = tool_alloc(length + 1);
    doctor_talk_check_moved(talk, tool_oob_read(talk->fd, text, length));
    message = json_loadb(text, length, 0, NULL);
    doctor_talk_require(talk, json_is_object(message));
    free(text);
    return message;
}

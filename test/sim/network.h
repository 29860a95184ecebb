/* Connections between nodes, each of which has one worker. A connection carries packets both ways,
 * in order, after a delay. It knows nothing of sessions, so two nodes may have any number. */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "world.h"

#include <ucs/datastruct/list.h>

typedef enum {
    SIM_PACKET_CONNECT,
    SIM_PACKET_ACCEPT,
    SIM_PACKET_HANDSHAKE,
    SIM_PACKET_FRAME,
    SIM_PACKET_GATHERED, /* a bulk frame that the receiver may cut */
    SIM_PACKET_GOODBYE,  /* an open link was stopped */
    SIM_PACKET_RESET     /* any other end of the connection */
} sim_packet_kind_t;

typedef struct {
    ucs_list_link_t   list;
    sim_packet_kind_t kind;
    ucs_time_t        arrival;
    uint64_t          position; /* at which a frame ends, among its link's frames; otherwise 0 */
    const void       *borrowed; /* what is yet to be copied to `data`, or NULL */
    size_t            length;
    size_t            offset; /* so much has been read */
    uint8_t           type;   /* of a frame */
    uint8_t           data[];
} sim_packet_t;

enum { SIM_MAX_PATHS = 4 };

/* The rates of a network, in MB/s. A path whose rate is 0 is silent. */
typedef struct {
    unsigned num_paths;
    unsigned path_rates[SIM_MAX_PATHS];
    unsigned connection_rate; /* 0: no limit */
} sim_shape_t;

/* One end of a connection. It lasts as long as the seed does. */
typedef struct sim_socket {
    struct sim_socket *peer;
    unsigned           node;
    unsigned           id; /* the connection's */
    int                is_closed;
    int                is_broken;
    int                is_further_lane;
    int                is_impostor; /* it repeats or forges a claim */
    unsigned           path;
    ucs_time_t         busy_until; /* with the packets that are on their way here */
    ucs_time_t         latency;
    ucs_time_t         stalled_until;
    ucs_list_link_t    inbox;         /* packets that are on their way here, or unread */
    uint64_t           read_position; /* of the last frame that was taken from the inbox */
    ucs_async_timer_t  timer;         /* for the arrival of the inbox's first packet */

    struct sim_link *link;         /* transport.c's, or NULL */
    int              has_proposed; /* inspect.c's: to retire, and has had no answer */
} sim_socket_t;

/* network.c */

void sim_network_start(ucs_time_t latency);
void sim_network_finish(void);

/* From now on, packets take time by their length, and the latency is the same for all. */
void sim_network_shape(const sim_shape_t *shape);

/* Returns the connector's end. */
sim_socket_t *sim_network_connect(unsigned from, unsigned to, unsigned path, int is_further_lane);

/* Whether `from` has started a connection to `to` whose other end has yet to be accepted. */
int sim_network_is_connecting(unsigned from, unsigned to);

/* These two pick one of the connections, if there is any. A stall heals by itself. A break loses
 * what has not arrived, and each end learns of it in its own time. */
void sim_network_stall(void);
void sim_network_break(void);

/* Breaks a further lane, or stalls it for seconds. The program must notice neither. */
void sim_network_spoil_lane(void);

/* For links that resume, so that the program must notice neither. A reset breaks a connection, and
 * a cut has a path carry nothing for a while. */
void sim_network_reset(void);
void sim_network_cut(void);

int        sim_network_has_broken(unsigned node, unsigned other);
unsigned   sim_network_count_open(void);
ucs_time_t sim_network_last_activity(void);

sim_packet_t *sim_packet_new(sim_packet_kind_t kind, size_t length);

/* Takes over the packet. */
void sim_socket_send(sim_socket_t *socket, sim_packet_t *packet);

/* The first unread packet, if it has arrived; and the freeing of that packet. */
sim_packet_t *sim_socket_peek(sim_socket_t *socket);
void          sim_socket_pop(sim_socket_t *socket);

/* The position up to which this end's frames have reached the other node. */
uint64_t sim_socket_acknowledged(const sim_socket_t *socket);

/* Whether the end of the connection has arrived, be it behind unread packets. */
int sim_socket_has_ended(const sim_socket_t *socket);

/* Sends a last packet of that kind, unless the socket is closed already. */
void sim_socket_close(sim_socket_t *socket, sim_packet_kind_t kind);

/* transport.c */

/* Draws the paths, and the abilities and limits of links. Nodes are numbered from here on, in the
 * order in which their workers are made. */
void sim_transport_start(int can_stripe);

/* Has the links resume that are made from here on. */
void sim_transport_let_resume(void);

/* As sim_transport_start(), for links like TCP's, on that network. */
void sim_transport_start_shaped(const sim_shape_t *shape);

/* The first unread packet has arrived. */
void sim_transport_on_arrival(sim_socket_t *socket);

/* resumable.c */

/* Sends a claim that was taken earlier, as it was or with another key. */
void sim_resumable_repeat_claim(void);
void sim_resumable_forget_claims(void);

/* inspect.c */

void sim_inspect_sent(sim_socket_t *socket, const sim_packet_t *frame);
void sim_inspect_received(sim_socket_t *socket, const sim_packet_t *frame);

#endif

/* The sending half of a connection: it chooses what goes next, learns from the peer's reports what
 * has become of it, and keeps the timers. */
#include "udp_conn.h"

enum {
    UCT_UDP_OVERTAKEN   = 3, /* later serials that show a datagram to be lost and not just late */
    UCT_UDP_MAX_BACKOFF = 40
};

void uct_udp_conn_init(uct_udp_conn_t *conn, const uct_udp_limits_t *limits, uint8_t *memory,
                       size_t ring_size, size_t peer_window, ucs_time_t now)
{
    const uint64_t first = UCT_UDP_FIRST_POSITION;

    conn->limits = limits;
    uct_udp_path_init(&conn->path);

    conn->rx.ring = (uct_udp_ring_t){memory, ring_size, first};
    conn->rx.read = conn->rx.next = conn->rx.acked = first;
    conn->rx.limit                                 = first + uct_udp_conn_window(conn);
    conn->rx.serial                                = UCT_UDP_FIRST_SERIAL;
    conn->rx.ack_at                                = UCS_TIME_INFINITY;

    conn->tx.ring  = (uct_udp_ring_t){memory + ring_size, ring_size, first};
    conn->tx.acked = conn->tx.next = conn->tx.tail = first;
    conn->tx.limit                                 = first + peer_window;
    conn->tx.serial = conn->tx.echo = UCT_UDP_FIRST_SERIAL;
    conn->tx.sent_at                = now;
    conn->tx.judge_at               = UCS_TIME_INFINITY;
}

void uct_udp_conn_write(uct_udp_conn_t *conn, const void *data, size_t length)
{
    uct_udp_conn_reserve(conn);
    uct_udp_ring_write(&conn->tx.ring, conn->tx.tail, data, length);
    conn->tx.tail += length;
}

/* The fate of what was sent. */

static uct_udp_flight_t *uct_udp_conn_flight(uct_udp_conn_t *conn, unsigned index)
{
    return &conn->flights[(conn->tx.first_flight + index) % UCT_UDP_MAX_FLIGHTS];
}

/* Takes whole datagrams off the oldest flight. */
static void uct_udp_conn_land(uct_udp_conn_t *conn, size_t length)
{
    uct_udp_flight_t *flight = uct_udp_conn_flight(conn, 0);

    conn->tx.in_flight -= length;
    conn->tx.backoff = 0;
    flight->start += length;
    flight->length -= length;
    if (flight->length > 0) {
        flight->serial += length / flight->segment;
    } else {
        conn->tx.first_flight = (--conn->tx.num_flights > 0) ? (conn->tx.first_flight + 1) : 0;
    }
}

/* How much has arrived from the start of a flight, in whole datagrams. */
static size_t uct_udp_conn_arrived(const uct_udp_conn_t *conn, const uct_udp_flight_t *flight)
{
    const uct_udp_range_t *range;
    uint64_t               end = conn->tx.acked;

    if (end <= flight->start) {
        range = uct_udp_ranges_after(&conn->reported, flight->start);
        if ((range == NULL) || (range->start > flight->start)) {
            return 0;
        }
        end = range->end;
    }
    return (end >= flight->start + flight->length)
               ? flight->length
               : ucs_align_down(end - flight->start, flight->segment);
}

/* Whether the flight's first datagram, which the peer has not reported, is lost. */
static int uct_udp_conn_is_lost(uct_udp_conn_t *conn, const uct_udp_flight_t *flight,
                                ucs_time_t now)
{
    int32_t    overtaken = uct_udp_serial_diff(conn->tx.echo, flight->serial);
    ucs_time_t overdue   = flight->sent_at + uct_udp_path_reorder_time(&conn->path);

    if (overtaken < 0) {
        return 0;
    }
    if ((overtaken >= UCT_UDP_OVERTAKEN) || (now >= overdue)) {
        return 1;
    }

    conn->tx.judge_at = overdue;
    return 0;
}

static void uct_udp_conn_lose(uct_udp_conn_t *conn, const uct_udp_flight_t *flight, ucs_time_t now)
{
    size_t length = ucs_min(flight->length, flight->segment);

    if (flight->start <= conn->tx.acked) {
        uct_udp_path_on_stall(&conn->path, UCT_UDP_HEADER_SIZE + length, now);
    }
    uct_udp_path_on_loss(&conn->path, length, flight->sent_at, now);
    uct_udp_ranges_cover(&conn->lost, flight->start, flight->start + length);
    uct_udp_conn_land(conn, length);
}

/* Settles datagrams in the order of their sending, as far as the peer's last report allows. */
static void uct_udp_conn_judge(uct_udp_conn_t *conn, ucs_time_t now)
{
    const size_t in_flight = conn->tx.in_flight;
    size_t       arrived   = 0;

    conn->tx.judge_at = UCS_TIME_INFINITY;
    while (conn->tx.num_flights > 0) {
        const uct_udp_flight_t *flight = uct_udp_conn_flight(conn, 0);
        size_t                  length = uct_udp_conn_arrived(conn, flight);

        if (length > 0) {
            arrived += length;
            uct_udp_conn_land(conn, length);
        } else if (uct_udp_conn_is_lost(conn, flight, now)) {
            uct_udp_conn_lose(conn, flight, now);
        } else {
            break;
        }
    }

    if (arrived > 0) {
        uct_udp_path_on_arrival(&conn->path, arrived, in_flight);
    }
}

static void uct_udp_conn_time_echo(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                                   ucs_time_t now)
{
    ucs_time_t delay = (ucs_time_t)header->delay * UCT_UDP_DELAY_UNIT_NSEC;

    for (unsigned i = 0; (i < conn->tx.num_flights) && (header->delay != UCT_UDP_DELAY_UNKNOWN);
         ++i) {
        const uct_udp_flight_t *flight = uct_udp_conn_flight(conn, i);
        int64_t                 index  = uct_udp_serial_diff(header->echo, flight->serial);

        if (index * flight->segment < flight->length) {
            if ((index >= 0) && (now > flight->sent_at + delay)) {
                uct_udp_path_on_round_trip(&conn->path, now - flight->sent_at - delay);
            }
            return;
        }
    }
}

static void uct_udp_conn_take_ranges(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                                     const uint8_t *body)
{
    conn->reported.count =
        (header->kind == UCT_UDP_ACK) ? (header->length / UCT_UDP_RANGE_SIZE) : 0;
    for (unsigned i = 0; i < conn->reported.count; ++i, body += UCT_UDP_RANGE_SIZE) {
        conn->reported.items[i] =
            (uct_udp_range_t){uct_udp_widen(ucs_load_le32(body), conn->tx.acked),
                              uct_udp_widen(ucs_load_le32(body + 4), conn->tx.acked)};
    }
}

void uct_udp_conn_take_report(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                              const uint8_t *body, ucs_time_t now)
{
    uint64_t acked = uct_udp_widen(header->ack, conn->tx.acked);

    conn->tx.num_asked = 0;
    conn->tx.limit     = acked + header->window;
    if (acked > conn->tx.acked) {
        conn->tx.acked     = acked;
        conn->path.strikes = 0;
    }

    /* Only a whole report shows what is missing. */
    if (!(header->flags & UCT_UDP_GAPS) &&
        (uct_udp_serial_diff(header->echo, conn->tx.echo) >= 0)) {
        if (header->echo != conn->tx.echo) {
            uct_udp_conn_time_echo(conn, header, now);
        }
        conn->tx.echo = header->echo;
        uct_udp_conn_take_ranges(conn, header, body);
    }
    uct_udp_conn_judge(conn, now);
}

/* What to send. */

static void uct_udp_conn_begin_run(const uct_udp_conn_t *conn, uct_udp_kind_t kind, ucs_time_t now,
                                   uct_udp_run_t *run)
{
    ucs_time_t delay = (now - conn->rx.serial_at) / UCT_UDP_DELAY_UNIT_NSEC;

    run->header = (uct_udp_header_t){
        .kind   = kind,
        .flags  = ((kind == UCT_UDP_DATA) && (conn->early.count > 0)) ? UCT_UDP_GAPS : 0,
        .delay  = ucs_min(delay, (ucs_time_t)UCT_UDP_DELAY_UNKNOWN),
        .serial = conn->tx.serial + 1,
        .ack    = conn->rx.next,
        .echo   = conn->rx.serial,
        .window = uct_udp_conn_window(conn)};
    run->body   = run->ranges;
    run->length = run->segment = 0;
    run->count                 = 1;
    run->is_repair             = 0;
}

static void uct_udp_conn_plan_ack(const uct_udp_conn_t *conn, ucs_time_t now, uct_udp_run_t *run)
{
    uct_udp_conn_begin_run(conn, UCT_UDP_ACK, now, run);
    for (unsigned i = 0; i < conn->early.count; ++i) {
        ucs_store_le32(run->ranges + i * UCT_UDP_RANGE_SIZE, conn->early.items[i].start);
        ucs_store_le32(run->ranges + i * UCT_UDP_RANGE_SIZE + 4, conn->early.items[i].end);
    }
    run->length = run->segment = (size_t)conn->early.count * UCT_UDP_RANGE_SIZE;
}

/* Finds the first lost bytes that have not been reported since. */
static int uct_udp_conn_find_repair(uct_udp_conn_t *conn, uct_udp_range_t *repair)
{
    if (conn->lost.count > 0) {
        uct_udp_ranges_remove_before(&conn->lost, conn->tx.acked);
    }

    while (conn->lost.count > 0) {
        const uct_udp_range_t *there;

        *repair = conn->lost.items[0];
        there   = uct_udp_ranges_after(&conn->reported, repair->start);
        if ((there == NULL) || (there->start > repair->start)) {
            repair->end = (there != NULL) ? ucs_min(repair->end, there->start) : repair->end;
            return 1;
        }
        uct_udp_ranges_remove_before(&conn->lost, there->end);
    }
    return 0;
}

/* How many of the `ready` bytes may go in one run. A window that has opened by less than a datagram
 * is left to open further, unless nothing is in flight to do that. */
static size_t uct_udp_conn_run_length(const uct_udp_conn_t *conn, size_t ready, size_t allowed,
                                      size_t segment)
{
    size_t length = ucs_min(ready, allowed);

    if (length > segment) {
        length = ucs_min(length, uct_udp_run_capacity(segment));
        return (length < ready) ? ucs_align_down(length, segment) : length;
    }
    return ((length == ready) || (length == segment) || (conn->tx.num_flights == 0) ||
            (length >= conn->path.window / 2))
               ? length
               : 0;
}

/* Whether the sender will soon have to wait for an acknowledgement. */
static int uct_udp_conn_is_pressed(const uct_udp_conn_t *conn, const uct_udp_run_t *run)
{
    return run->is_repair || (2 * (conn->tx.in_flight + run->length) >= conn->path.window) ||
           (2 * (run->start + run->length) >= conn->tx.acked + conn->tx.limit) ||
           (2 * conn->tx.num_flights >= UCT_UDP_MAX_FLIGHTS) ||
           (2 * uct_udp_conn_room(conn) <= conn->tx.ring.size);
}

static int uct_udp_conn_plan_data(uct_udp_conn_t *conn, ucs_time_t now, uct_udp_run_t *run)
{
    uct_udp_range_t range;
    int             is_repair = uct_udp_conn_find_repair(conn, &range);
    size_t          allowed   = conn->path.window - ucs_min(conn->tx.in_flight, conn->path.window);
    size_t          segment, length;

    if (!is_repair) {
        range   = (uct_udp_range_t){conn->tx.next, conn->tx.tail};
        allowed = ucs_min(allowed, (size_t)(ucs_max(conn->tx.limit, range.start) - range.start));
    }
    if ((range.start == range.end) || (conn->tx.num_flights == UCT_UDP_MAX_FLIGHTS)) {
        return 0;
    }

    segment = uct_udp_path_segment(&conn->path, now);
    if (ucs_unlikely(uct_udp_path_doubts_runs(&conn->path))) {
        allowed = ucs_min(allowed, segment);
    }

    length = uct_udp_conn_run_length(
        conn, uct_udp_ring_span(&conn->tx.ring, range.start, range.end), allowed, segment);
    if (length == 0) {
        return 0;
    }

    uct_udp_conn_begin_run(conn, UCT_UDP_DATA, now, run);
    run->header.offset = range.start;
    run->start         = range.start;
    run->body          = uct_udp_ring_at(&conn->tx.ring, range.start);
    run->length        = length;
    run->segment       = segment;
    run->count         = (length <= segment) ? 1 : ucs_div_round_up(length, segment);
    run->is_repair     = is_repair;
    if (conn->tx.owes_probe || uct_udp_conn_is_pressed(conn, run)) {
        run->header.flags |= UCT_UDP_URGENT;
    }
    return 1;
}

int uct_udp_conn_plan(uct_udp_conn_t *conn, ucs_time_t now, uct_udp_run_t *run)
{
    int owes_ack = (conn->rx.ack_at <= now);

    /* Data carries an acknowledgement too, but has no room for ranges. */
    if (!owes_ack || (conn->early.count == 0)) {
        if (uct_udp_conn_plan_data(conn, now, run)) {
            return 1;
        }
        if (conn->tx.owes_probe) {
            uct_udp_conn_begin_run(conn, UCT_UDP_DATA, now, run);
            run->header.flags |= UCT_UDP_URGENT;
            return 1;
        }
    }

    if (owes_ack) {
        uct_udp_conn_plan_ack(conn, now, run);
    }
    return owes_ack;
}

static void uct_udp_conn_take_off(uct_udp_conn_t *conn, const uct_udp_run_t *run, size_t length,
                                  ucs_time_t now)
{
    if (conn->tx.num_flights == 0) {
        conn->tx.backoff = 0;
    }

    *uct_udp_conn_flight(conn, conn->tx.num_flights++) =
        (uct_udp_flight_t){run->start, now, length, run->segment, run->header.serial};
    conn->tx.in_flight += length;
    if (run->is_repair) {
        uct_udp_ranges_remove_before(&conn->lost, run->start + length);
    } else {
        conn->tx.next += length;
    }
}

void uct_udp_conn_sent(uct_udp_conn_t *conn, const uct_udp_run_t *run, unsigned count,
                       ucs_time_t now)
{
    conn->tx.serial += count;
    if (!(run->header.flags & UCT_UDP_GAPS)) {
        conn->rx.acked  = conn->rx.next;
        conn->rx.limit  = conn->rx.next + run->header.window;
        conn->rx.ack_at = UCS_TIME_INFINITY;
    }
    if (run->header.kind != UCT_UDP_DATA) {
        return;
    }

    if (conn->tx.num_asked++ == 0) {
        conn->tx.asked_at = now;
    }
    conn->tx.sent_at    = now;
    conn->tx.was_urgent = run->header.flags & UCT_UDP_URGENT;
    conn->tx.owes_probe = 0;
    if (run->length > 0) {
        uct_udp_conn_take_off(conn, run, ucs_min(run->length, count * run->segment), now);
    } else if (conn->tx.backoff < UCT_UDP_MAX_BACKOFF) {
        ++conn->tx.backoff;
    }
}

/* Timers. */

/* Whether only an answer from the peer can move things on. */
static int uct_udp_conn_is_waiting(const uct_udp_conn_t *conn)
{
    return (conn->tx.acked < conn->tx.next) || (conn->rx.serial_at == 0) ||
           ((conn->tx.next < conn->tx.tail) && (conn->tx.next >= conn->tx.limit));
}

static ucs_time_t uct_udp_conn_probe_time(const uct_udp_conn_t *conn)
{
    const ucs_time_t keepalive = conn->limits->keepalive;
    ucs_time_t       timeout;

    if (!uct_udp_conn_is_waiting(conn)) {
        return ucs_max(conn->rx.serial_at + keepalive,
                       conn->tx.sent_at + ucs_min(keepalive, UCT_UDP_MAX_PROBE_GAP));
    }

    /* A probe is small, so the wait doubles only with every second one. */
    timeout = uct_udp_path_timeout(&conn->path) + (conn->tx.was_urgent ? 0 : UCT_UDP_ACK_DELAY);
    timeout = ucs_min(timeout, UCT_UDP_MAX_PROBE_GAP) << (conn->tx.backoff / 2);
    return conn->tx.sent_at + ucs_min(timeout, UCT_UDP_MAX_PROBE_GAP);
}

ucs_time_t uct_udp_conn_deadline(const uct_udp_conn_t *conn)
{
    ucs_time_t deadline = ucs_min(conn->rx.ack_at, conn->tx.judge_at);

    return ucs_min(deadline, uct_udp_conn_probe_time(conn));
}

ucs_status_t uct_udp_conn_expire(uct_udp_conn_t *conn, ucs_time_t now)
{
    const ucs_time_t silence = conn->limits->silence;

    /* Time in which this process was itself stopped, and asked nothing, does not count. */
    if ((conn->tx.num_asked > silence / (2 * UCT_UDP_MAX_PROBE_GAP)) &&
        (now >= conn->tx.asked_at + silence) && !conn->bears_silence) {
        return UCS_ERR_ENDPOINT_TIMEOUT;
    }

    if (now >= conn->tx.judge_at) {
        uct_udp_conn_judge(conn, now);
    }
    conn->tx.owes_probe |= (now >= uct_udp_conn_probe_time(conn));
    return UCS_OK;
}

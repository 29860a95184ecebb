/* Makes, packs and names peer records. */
#include "peer.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/sys.h>

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static void uct_peer_find_cpus(uct_peer_t *peer)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
        /* The host has more CPUs than the set holds. */
        peer->last_cpu = CPU_SETSIZE - 1;
        return;
    }

    peer->first_cpu = UINT16_MAX;
    for (uint16_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) {
            peer->first_cpu = (cpu < peer->first_cpu) ? cpu : peer->first_cpu;
            peer->last_cpu  = cpu;
        }
    }
}

void uct_peer_init(uct_peer_t *peer)
{
    *peer = (uct_peer_t){.host_id    = ucs_sys_host_id(),
                         .net_id     = ucs_sys_net_id(),
                         .process_id = ucs_sys_process_id(),
                         .pid        = getpid()};
    ucs_random_bytes(&peer->id, sizeof(peer->id));
    snprintf(peer->host, sizeof(peer->host), "%s", ucs_get_host_name());
    uct_peer_find_cpus(peer);
}

void uct_peer_pack(const uct_peer_t *peer, uint8_t bytes[UCT_PEER_PACKED_SIZE])
{
    memcpy(bytes, peer->id.bytes, UCT_ID_SIZE);
    ucs_store_le64(bytes + 16, peer->host_id);
    ucs_store_le64(bytes + 24, peer->net_id);
    ucs_store_le64(bytes + 32, peer->process_id);
    ucs_store_le32(bytes + 40, peer->pid);
    ucs_store_le16(bytes + 44, peer->first_cpu);
    ucs_store_le16(bytes + 46, peer->last_cpu);
    memcpy(bytes + 48, peer->host, UCT_PEER_HOST_MAX);
}

void uct_peer_unpack(uct_peer_t *peer, const uint8_t bytes[UCT_PEER_PACKED_SIZE])
{
    const uint8_t *host = bytes + 48;

    *peer = (uct_peer_t){.host_id    = ucs_load_le64(bytes + 16),
                         .net_id     = ucs_load_le64(bytes + 24),
                         .process_id = ucs_load_le64(bytes + 32),
                         .pid        = ucs_load_le32(bytes + 40),
                         .first_cpu  = ucs_load_le16(bytes + 44),
                         .last_cpu   = ucs_load_le16(bytes + 46)};
    memcpy(peer->id.bytes, bytes, UCT_ID_SIZE);
    for (int i = 0; (i < UCT_PEER_HOST_MAX - 1) && (host[i] != 0); ++i) {
        peer->host[i] = (char)(((host[i] > ' ') && (host[i] <= '~')) ? host[i] : '?');
    }
}

uct_peer_name_t uct_peer_name(const uct_peer_t *peer)
{
    uct_peer_name_t name;

    snprintf(name.text, sizeof(name.text), "%s:%u", peer->host, peer->pid);
    return name;
}

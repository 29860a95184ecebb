/* All that an add-on transport needs, installed as <weft/transport.h>. Build with the flags from
 * `pkg-config --cflags --libs weft-transport`. UCT_ADDON_VERSION is the version of this interface,
 * and the library skips an add-on that was built for another. */
#ifndef WEFT_TRANSPORT_H
#define WEFT_TRANSPORT_H

#include <uct/addon/addon.h>            /* UCT_ADDON() */
#include <uct/cm/cm.h>                  /* a connection manager */
#include <uct/md/config.h>              /* settings */
#include <uct/link/link_iface.h>        /* a transport with fast paths of its own */
#include <uct/addon/simple_transport.h> /* one that only moves messages */

/* What Weft's own transports are built from. */
#include <uct/cm/cm_ip.h>
#include <uct/cm/cm_stream.h>
#include <uct/cm/cm_wire.h>
#include <uct/link/address.h>
#include <uct/link/batch.h>
#include <uct/link/copy.h>
#include <uct/link/drain.h>
#include <uct/link/framing.h>
#include <uct/link/ip.h>
#include <uct/link/linger.h>
#include <uct/link/replay.h>
#include <uct/link/resume.h>
#include <uct/link/yield_lock.h>
#include <ucs/datastruct/hash.h>
#include <ucs/datastruct/queue.h>
#include <ucs/debug/log.h>
#include <ucs/memory/memfd.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/copy.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/inet.h>
#include <ucs/sys/math.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>

#endif

/* All that an add-on transport needs, installed as <weft/transport.h>. Build with the flags from
 * `pkg-config --cflags --libs weft-transport`. UCT_ADDON_VERSION is the version of this interface,
 * and the library skips an add-on that was built for another. */
#ifndef WEFT_TRANSPORT_H
#define WEFT_TRANSPORT_H

#include <uct/base/addon.h>      /* UCT_ADDON() */
#include <uct/base/cm.h>         /* a connection manager */
#include <uct/base/config.h>     /* settings */
#include <uct/base/link_iface.h> /* a transport with fast paths of its own */
#include <uct/base/simple.h>     /* one that only moves messages */

/* What Weft's own transports are built from. */
#include <uct/base/address.h>
#include <uct/base/cm_ip.h>
#include <uct/base/cm_wire.h>
#include <uct/base/drain.h>
#include <uct/base/framing.h>
#include <uct/base/ip.h>
#include <uct/base/linger.h>
#include <uct/base/yield_lock.h>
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

noinst_LTLIBRARIES += libweft_uct.la
lib_LTLIBRARIES    += libuct.la

libuct_la_SOURCES =
libuct_la_LIBADD  = libweft_uct.la libucs.la
libuct_la_LDFLAGS = $(LIBRARY_LDFLAGS)/uct.map

public_headers += \
    src/uct/api/tl.h \
    src/uct/api/uct.h \
    src/uct/api/uct_def.h \
    src/uct/api/version.h

libweft_uct_la_SOURCES = \
    src/uct/base/acceptor.c \
    src/uct/base/acceptor.h \
    src/uct/base/address.c \
    src/uct/base/address.h \
    src/uct/base/cm.c \
    src/uct/base/cm.h \
    src/uct/base/cm_create.c \
    src/uct/base/cm_ep.c \
    src/uct/base/cm_ep.h \
    src/uct/base/cm_ip.c \
    src/uct/base/cm_ip.h \
    src/uct/base/cm_listener.c \
    src/uct/base/cm_state.c \
    src/uct/base/cm_state.h \
    src/uct/base/cm_wire.c \
    src/uct/base/cm_wire.h \
    src/uct/base/component.h \
    src/uct/base/config.c \
    src/uct/base/config.h \
    src/uct/base/drain.c \
    src/uct/base/drain.h \
    src/uct/base/ep.c \
    src/uct/base/ep.h \
    src/uct/base/ep_send.c \
    src/uct/base/framing.c \
    src/uct/base/framing.h \
    src/uct/base/handshake.c \
    src/uct/base/handshake.h \
    src/uct/base/handshake_socket.c \
    src/uct/base/iface.c \
    src/uct/base/iface.h \
    src/uct/base/ip.c \
    src/uct/base/ip.h \
    src/uct/base/linger.c \
    src/uct/base/linger.h \
    src/uct/base/link.c \
    src/uct/base/link.h \
    src/uct/base/link_iface.c \
    src/uct/base/link_iface.h \
    src/uct/base/md.c \
    src/uct/base/md.h \
    src/uct/base/mem.c \
    src/uct/base/ops.c \
    src/uct/base/ops.h \
    src/uct/base/peer.c \
    src/uct/base/peer.h \
    src/uct/base/rkey.c \
    src/uct/base/worker.c \
    src/uct/base/worker.h \
    src/uct/base/yield_lock.h \
    src/uct/components.c \
    src/uct/self/self.c \
    src/uct/shm/shm.h \
    src/uct/shm/shm_access.c \
    src/uct/shm/shm_arena.c \
    src/uct/shm/shm_arena.h \
    src/uct/shm/shm_attach.c \
    src/uct/shm/shm_choice.c \
    src/uct/shm/shm_choice.h \
    src/uct/shm/shm_direct.c \
    src/uct/shm/shm_iface.c \
    src/uct/shm/shm_layout.h \
    src/uct/shm/shm_link.c \
    src/uct/shm/shm_rx.c \
    src/uct/shm/shm_segment.c \
    src/uct/shm/shm_segment.h \
    src/uct/shm/shm_tx.c \
    src/uct/shm/shm_view.c

include src/uct/tcp/Makefile.inc
include src/uct/udp/Makefile.inc
include src/uct/addon/Makefile.inc
include src/uct/verbs/Makefile.inc

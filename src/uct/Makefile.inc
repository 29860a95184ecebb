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
    src/uct/api/cm.c \
    src/uct/api/ep.c \
    src/uct/api/ep.h \
    src/uct/api/ep_send.c \
    src/uct/api/iface.c \
    src/uct/api/iface.h \
    src/uct/api/mem.c \
    src/uct/api/ops.c \
    src/uct/api/ops.h \
    src/uct/cm/cm.c \
    src/uct/cm/cm.h \
    src/uct/cm/cm_create.c \
    src/uct/cm/cm_ep.c \
    src/uct/cm/cm_ep.h \
    src/uct/cm/cm_ip.c \
    src/uct/cm/cm_ip.h \
    src/uct/cm/cm_listener.c \
    src/uct/cm/cm_state.c \
    src/uct/cm/cm_state.h \
    src/uct/cm/cm_stream.c \
    src/uct/cm/cm_stream.h \
    src/uct/cm/cm_wire.c \
    src/uct/cm/cm_wire.h \
    src/uct/components.c \
    src/uct/components.h \
    src/uct/link/acceptor.c \
    src/uct/link/acceptor.h \
    src/uct/link/address.c \
    src/uct/link/address.h \
    src/uct/link/batch.c \
    src/uct/link/batch.h \
    src/uct/link/copy.h \
    src/uct/link/drain.c \
    src/uct/link/drain.h \
    src/uct/link/framing.c \
    src/uct/link/framing.h \
    src/uct/link/handshake.c \
    src/uct/link/handshake.h \
    src/uct/link/handshake_socket.c \
    src/uct/link/ip.c \
    src/uct/link/ip.h \
    src/uct/link/linger.c \
    src/uct/link/linger.h \
    src/uct/link/link.c \
    src/uct/link/link.h \
    src/uct/link/link_iface.c \
    src/uct/link/link_iface.h \
    src/uct/link/replay.c \
    src/uct/link/replay.h \
    src/uct/link/resume.c \
    src/uct/link/resume.h \
    src/uct/link/wakeup.c \
    src/uct/link/wakeup.h \
    src/uct/link/worker.c \
    src/uct/link/worker.h \
    src/uct/link/yield_lock.h \
    src/uct/md/component.c \
    src/uct/md/component.h \
    src/uct/md/config.c \
    src/uct/md/config.h \
    src/uct/md/md.c \
    src/uct/md/md.h \
    src/uct/md/peer.c \
    src/uct/md/peer.h \
    src/uct/md/registration.c \
    src/uct/md/registration.h \
    src/uct/md/rkey.c \
    src/uct/self/self.c \
    src/uct/shm/shm.h \
    src/uct/shm/shm_access.c \
    src/uct/shm/shm_arena.c \
    src/uct/shm/shm_arena.h \
    src/uct/shm/shm_attach.c \
    src/uct/shm/shm_choice.c \
    src/uct/shm/shm_choice.h \
    src/uct/shm/shm_copy.c \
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

noinst_LTLIBRARIES += libweft_ucp.la
lib_LTLIBRARIES    += libucp.la

libucp_la_SOURCES =
libucp_la_LIBADD  = libweft_ucp.la libuct.la libucs.la
libucp_la_LDFLAGS = $(LIBRARY_LDFLAGS)/ucp.map

libweft_ucp_la_SOURCES = \
    src/ucp/am/am.h \
    src/ucp/am/am_recv.c \
    src/ucp/am/am_send.c \
    src/ucp/api/am.c \
    src/ucp/api/compat.c \
    src/ucp/api/context.c \
    src/ucp/api/datatype.c \
    src/ucp/api/device.c \
    src/ucp/api/endpoint.c \
    src/ucp/api/front.h \
    src/ucp/api/listener.c \
    src/ucp/api/memory.c \
    src/ucp/api/request.c \
    src/ucp/api/request.h \
    src/ucp/api/rma.c \
    src/ucp/api/stream.c \
    src/ucp/api/tag.c \
    src/ucp/api/worker.c \
    src/ucp/core/config.c \
    src/ucp/core/config.h \
    src/ucp/core/context.c \
    src/ucp/core/context.h \
    src/ucp/core/counters.c \
    src/ucp/core/counters.h \
    src/ucp/core/credit.c \
    src/ucp/core/credit.h \
    src/ucp/core/crowd.c \
    src/ucp/core/ep.c \
    src/ucp/core/ep.h \
    src/ucp/core/flush.c \
    src/ucp/core/flush.h \
    src/ucp/core/mailbox.h \
    src/ucp/core/op.c \
    src/ucp/core/op.h \
    src/ucp/core/op.inl \
    src/ucp/core/recv.c \
    src/ucp/core/recv.h \
    src/ucp/core/retire.c \
    src/ucp/core/retire.h \
    src/ucp/core/send.c \
    src/ucp/core/send.h \
    src/ucp/core/session.c \
    src/ucp/core/session.h \
    src/ucp/core/settings.c \
    src/ucp/core/settings.h \
    src/ucp/core/store.c \
    src/ucp/core/store.h \
    src/ucp/core/types.h \
    src/ucp/core/wire.h \
    src/ucp/core/worker.c \
    src/ucp/core/worker.h \
    src/ucp/dt/buffer.c \
    src/ucp/dt/buffer.h \
    src/ucp/rma/access.h \
    src/ucp/rma/access_send.c \
    src/ucp/rma/access_serve.c \
    src/ucp/rma/atomic.h \
    src/ucp/rma/direct.c \
    src/ucp/rma/direct.h \
    src/ucp/rma/region.c \
    src/ucp/rma/region.h \
    src/ucp/rma/rkey.c \
    src/ucp/rma/rkey.h \
    src/ucp/rma/rma.h \
    src/ucp/rma/rma_send.c \
    src/ucp/rma/rma_serve.c \
    src/ucp/rma/vector.c \
    src/ucp/rma/vector.h \
    src/ucp/rndv/rndv.c \
    src/ucp/rndv/rndv.h \
    src/ucp/stream/stream.c \
    src/ucp/stream/stream.h \
    src/ucp/tag/match.c \
    src/ucp/tag/match.h \
    src/ucp/tag/tag.h \
    src/ucp/tag/tag_recv.c \
    src/ucp/tag/tag_send.c \
    src/ucp/wireup/account.c \
    src/ucp/wireup/account.h \
    src/ucp/wireup/address.c \
    src/ucp/wireup/address.h \
    src/ucp/wireup/call.c \
    src/ucp/wireup/call.h \
    src/ucp/wireup/card.c \
    src/ucp/wireup/card.h \
    src/ucp/wireup/contact.c \
    src/ucp/wireup/contact.h \
    src/ucp/wireup/dial.c \
    src/ucp/wireup/dial.h \
    src/ucp/wireup/door.c \
    src/ucp/wireup/door.h \
    src/ucp/wireup/host.c \
    src/ucp/wireup/host.h \
    src/ucp/wireup/listener.c \
    src/ucp/wireup/listener.h \
    src/ucp/wireup/manager.c \
    src/ucp/wireup/manager.h \
    src/ucp/wireup/name.c \
    src/ucp/wireup/name.h \
    src/ucp/wireup/quest.c \
    src/ucp/wireup/quest.h

public_headers += \
    src/ucp/api/device/ucp_host.h \
    src/ucp/api/ucp.h \
    src/ucp/api/ucp_compat.h \
    src/ucp/api/ucp_def.h \
    src/ucp/api/ucp_version.h

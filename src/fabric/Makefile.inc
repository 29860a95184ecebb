fabric_providerdir = $(libdir)/libfabric
EXTRA_DIST        += config/fabric.map

if HAVE_FABRIC
fabric_provider_LTLIBRARIES = libweft-fi.la
endif

# It has a private copy of the engine, less the parts that it never calls. Linking with libfabric
# pins the versions of its symbols, so a build against the oldest release loads in every later one.
libweft_fi_la_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
libweft_fi_la_LDFLAGS  = -module -avoid-version -Wl,--gc-sections $(LIBRARY_LDFLAGS)/fabric.map
libweft_fi_la_LIBADD   = libweft_ucp.la $(linked_rdma) libweft_uct.la libweft_ucs.la \
                         $(FABRIC_LIBS) -ldl
libweft_fi_la_SOURCES  = \
    src/fabric/av/alias.c \
    src/fabric/av/av.c \
    src/fabric/av/av.h \
    src/fabric/av/av_insert.c \
    src/fabric/av/av_share.c \
    src/fabric/av/av_share.h \
    src/fabric/av/av_table.c \
    src/fabric/av/av_table.h \
    src/fabric/base/address.c \
    src/fabric/base/address.h \
    src/fabric/base/error.c \
    src/fabric/base/objects.h \
    src/fabric/base/poller.c \
    src/fabric/base/poller.h \
    src/fabric/base/poller_thread.c \
    src/fabric/base/provider.c \
    src/fabric/base/provider.h \
    src/fabric/base/refusals.c \
    src/fabric/cq/completion.h \
    src/fabric/cq/counter.c \
    src/fabric/cq/cq.c \
    src/fabric/cq/eq.c \
    src/fabric/cq/eq.h \
    src/fabric/cq/poll_set.c \
    src/fabric/cq/wait.c \
    src/fabric/cq/wait.h \
    src/fabric/cq/wait_set.c \
    src/fabric/datagram/api_datagram.c \
    src/fabric/datagram/datagram.c \
    src/fabric/datagram/datagram.h \
    src/fabric/datagram/datagram_group.c \
    src/fabric/datagram/datagram_recv.c \
    src/fabric/datagram/datagram_send.c \
    src/fabric/domain.c \
    src/fabric/domain.h \
    src/fabric/entry.c \
    src/fabric/ep/endpoint.c \
    src/fabric/ep/endpoint.h \
    src/fabric/ep/options.c \
    src/fabric/ep/rx_contexts.c \
    src/fabric/ep/rx_contexts.h \
    src/fabric/ep/transfer/access.c \
    src/fabric/ep/transfer/api_atomic.c \
    src/fabric/ep/transfer/api_message.c \
    src/fabric/ep/transfer/api_rma.c \
    src/fabric/ep/transfer/describe.c \
    src/fabric/ep/transfer/drain.c \
    src/fabric/ep/transfer/flow.c \
    src/fabric/ep/transfer/flow.h \
    src/fabric/ep/transfer/loss.c \
    src/fabric/ep/transfer/peer.c \
    src/fabric/ep/transfer/post.c \
    src/fabric/ep/transfer/recv.c \
    src/fabric/ep/transfer/request.c \
    src/fabric/ep/transfer/send.c \
    src/fabric/ep/transfer/trigger.c \
    src/fabric/ep/transfer/xfer.h \
    src/fabric/ep/types/connected.c \
    src/fabric/ep/types/connectionless.c \
    src/fabric/ep/types/passive.c \
    src/fabric/ep/types/passive.h \
    src/fabric/ep/types/scalable.c \
    src/fabric/ep/types/shared.c \
    src/fabric/ep/types/types.h \
    src/fabric/ep/worker.c \
    src/fabric/info/attrs.c \
    src/fabric/info/attrs.h \
    src/fabric/info/auth.c \
    src/fabric/info/auth.h \
    src/fabric/info/info.c \
    src/fabric/info/info.h \
    src/fabric/mr/mr.c \
    src/fabric/mr/mr.h

# It loads no add-ons, which would bring the shared libraries in.
if HAVE_RDMA
libweft_fi_la_SOURCES += src/uct/addon/rdma_linked.c
endif

# As for the other libraries, the .la file is not kept.
install-data-hook: remove-provider-la-file
uninstall-local: uninstall-provider
.PHONY: remove-provider-la-file uninstall-provider

remove-provider-la-file:
	rm -f "$(DESTDIR)$(fabric_providerdir)/libweft-fi.la"

uninstall-provider:
	rm -f "$(DESTDIR)$(fabric_providerdir)/libweft-fi.so"

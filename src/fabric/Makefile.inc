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
    src/fabric/access.c \
    src/fabric/address.c \
    src/fabric/address.h \
    src/fabric/alias.c \
    src/fabric/api_atomic.c \
    src/fabric/api_datagram.c \
    src/fabric/api_message.c \
    src/fabric/api_rma.c \
    src/fabric/auth.c \
    src/fabric/auth.h \
    src/fabric/av.c \
    src/fabric/av.h \
    src/fabric/av_insert.c \
    src/fabric/av_share.c \
    src/fabric/av_share.h \
    src/fabric/av_table.c \
    src/fabric/av_table.h \
    src/fabric/call.c \
    src/fabric/call.h \
    src/fabric/completion.h \
    src/fabric/connected.c \
    src/fabric/connectionless.c \
    src/fabric/counter.c \
    src/fabric/cq.c \
    src/fabric/datagram.c \
    src/fabric/datagram.h \
    src/fabric/datagram_group.c \
    src/fabric/datagram_recv.c \
    src/fabric/datagram_send.c \
    src/fabric/describe.c \
    src/fabric/domain.c \
    src/fabric/drain.c \
    src/fabric/endpoint.c \
    src/fabric/endpoint.h \
    src/fabric/engine.c \
    src/fabric/eq.c \
    src/fabric/error.c \
    src/fabric/fabric.c \
    src/fabric/fabric.h \
    src/fabric/flow.c \
    src/fabric/flow.h \
    src/fabric/hub.c \
    src/fabric/hub.h \
    src/fabric/hub_thread.c \
    src/fabric/info.c \
    src/fabric/info.h \
    src/fabric/loss.c \
    src/fabric/offer.c \
    src/fabric/offer.h \
    src/fabric/options.c \
    src/fabric/passive.c \
    src/fabric/passive.h \
    src/fabric/peer.c \
    src/fabric/poll_set.c \
    src/fabric/provider.c \
    src/fabric/provider.h \
    src/fabric/recv.c \
    src/fabric/refusals.c \
    src/fabric/region.c \
    src/fabric/scalable.c \
    src/fabric/send.c \
    src/fabric/shared.c \
    src/fabric/station.c \
    src/fabric/station.h \
    src/fabric/trigger.c \
    src/fabric/wait.c \
    src/fabric/wait.h \
    src/fabric/wait_set.c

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

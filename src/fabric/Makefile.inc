fabric_providerdir = $(libdir)/libfabric
fabric_rundir      = $(pkglibdir)/libfabric
EXTRA_DIST        += config/fabric.map config/run.map

if HAVE_FABRIC
fabric_provider_LTLIBRARIES = libweft-fi.la
fabric_run_LTLIBRARIES      = src/fabric/run/libweft-tcp-fi.la src/fabric/run/libweft-first-fi.la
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
    src/fabric/base/flags.h \
    src/fabric/base/objects.h \
    src/fabric/base/poller.c \
    src/fabric/base/poller.h \
    src/fabric/base/poller_thread.c \
    src/fabric/base/provider.c \
    src/fabric/base/provider.h \
    src/fabric/base/refusals.c \
    src/fabric/base/tcp_compat.c \
    src/fabric/base/tcp_compat.h \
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

# It displaces libfabric's tcp, so it lies in a folder that only `weft run` names. Intel's libfabric
# reads just one folder, so that one has a link to the provider too; and when it is asked for tcp, it
# opens only files that have "tcp" in their names.
src_fabric_run_libweft_tcp_fi_la_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
src_fabric_run_libweft_tcp_fi_la_LDFLAGS  = -module -avoid-version $(LIBRARY_LDFLAGS)/run.map
src_fabric_run_libweft_tcp_fi_la_LIBADD   = -ldl
src_fabric_run_libweft_tcp_fi_la_SOURCES  = \
    src/fabric/run/common.c \
    src/fabric/run/preload.c \
    src/fabric/run/run.h \
    src/fabric/run/stand_in.c

src_fabric_run_libweft_first_fi_la_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
src_fabric_run_libweft_first_fi_la_LDFLAGS  = -module -avoid-version $(LIBRARY_LDFLAGS)/fabric.map
src_fabric_run_libweft_first_fi_la_LIBADD   = -ldl
src_fabric_run_libweft_first_fi_la_SOURCES  = \
    src/fabric/run/common.c \
    src/fabric/run/first.c

# As for the other libraries, the .la files are not kept.
install-data-hook: finish-provider
uninstall-local: uninstall-provider
.PHONY: finish-provider uninstall-provider

finish-provider:
if HAVE_FABRIC
	rm -f "$(DESTDIR)$(fabric_providerdir)/libweft-fi.la" \
	    "$(DESTDIR)$(fabric_rundir)/libweft-tcp-fi.la" \
	    "$(DESTDIR)$(fabric_rundir)/libweft-first-fi.la"
	ln -sf ../../libfabric/libweft-fi.so "$(DESTDIR)$(fabric_rundir)"
endif

uninstall-provider:
	rm -f "$(DESTDIR)$(fabric_providerdir)/libweft-fi.so" \
	    "$(DESTDIR)$(fabric_rundir)/libweft-fi.so" "$(DESTDIR)$(fabric_rundir)/libweft-tcp-fi.so" \
	    "$(DESTDIR)$(fabric_rundir)/libweft-first-fi.so"

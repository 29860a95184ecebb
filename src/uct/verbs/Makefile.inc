# An add-on, so that the core loads without libibverbs. A program with a private copy of the engine
# links libweft_rdma.la instead, and has src/uct/addon/rdma_linked.c among its own sources.
if HAVE_RDMA
noinst_LTLIBRARIES += libweft_rdma.la
pkglib_LTLIBRARIES += rdma.la
linked_rdma         = libweft_rdma.la
endif

rdma_la_SOURCES = src/uct/addon/rdma.c src/uct/addon/rdma.h
rdma_la_LDFLAGS = $(ADDON_LDFLAGS)
rdma_la_LIBADD  = libweft_rdma.la libuct.la libucs.la

libweft_rdma_la_CPPFLAGS = $(AM_CPPFLAGS) $(RDMA_CFLAGS)
libweft_rdma_la_LIBADD   = $(RDMA_LIBS)
libweft_rdma_la_SOURCES  = \
    src/uct/rdmacm/rdmacm.c \
    src/uct/rdmacm/rdmacm.h \
    src/uct/rdmacm/rdmacm_ep.c \
    src/uct/verbs/rc.h \
    src/uct/verbs/rc_connect.c \
    src/uct/verbs/rc_iface.c \
    src/uct/verbs/rc_link.c \
    src/uct/verbs/rc_progress.c \
    src/uct/verbs/rc_queues.c \
    src/uct/verbs/rc_rma.c \
    src/uct/verbs/rc_tx.c \
    src/uct/verbs/verbs_device.c \
    src/uct/verbs/verbs_device.h \
    src/uct/verbs/verbs_port.c \
    src/uct/verbs/verbs_port.h \
    src/uct/verbs/verbs_reg.c

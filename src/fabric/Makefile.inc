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
    src/fabric/address.c \
    src/fabric/address.h \
    src/fabric/av.c \
    src/fabric/av_share.c \
    src/fabric/av_share.h \
    src/fabric/av_table.c \
    src/fabric/av_table.h \
    src/fabric/info.c \
    src/fabric/info.h \
    src/fabric/offer.c \
    src/fabric/offer.h \
    src/fabric/provider.c \
    src/fabric/provider.h

# It loads no add-ons, which would bring the shared libraries in.
if HAVE_RDMA
libweft_fi_la_SOURCES += src/uct/verbs/linked.c
endif

# As for the other libraries, the .la file is not kept.
install-data-hook: remove-provider-la-file
uninstall-local: uninstall-provider
.PHONY: remove-provider-la-file uninstall-provider

remove-provider-la-file:
	rm -f "$(DESTDIR)$(fabric_providerdir)/libweft-fi.la"

uninstall-provider:
	rm -f "$(DESTDIR)$(fabric_providerdir)/libweft-fi.so"

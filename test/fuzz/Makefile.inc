check_PROGRAMS += test/fuzz/weft_fuzz
TESTS          += test/fuzz/weft_fuzz
EXTRA_DIST     += test/fuzz/corpus test/fuzz/run

test_fuzz_weft_fuzz_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS) $(RDMA_CFLAGS) \
                               -DFUZZ_CORPUS='"$(abs_top_srcdir)/test/fuzz/corpus"'
test_fuzz_weft_fuzz_SOURCES  = \
    test/fuzz/addon.c \
    test/fuzz/datagrams.c \
    test/fuzz/fuzz.c \
    test/fuzz/fuzz.h \
    test/fuzz/lanes.c \
    test/fuzz/link.c \
    test/fuzz/link.h \
    test/fuzz/main.c \
    test/fuzz/peer.c \
    test/fuzz/peer.h \
    test/fuzz/program.c \
    test/fuzz/program.h \
    test/fuzz/session.c \
    test/fuzz/settings.c \
    test/fuzz/shm.c \
    test/fuzz/tcp.c \
    test/fuzz/transports.c \
    test/fuzz/transports.h \
    test/fuzz/wireup.c

# Otherwise only the shared library has these.
test_fuzz_weft_fuzz_SOURCES += \
    src/uct/addon/note.c \
    src/uct/addon/simple_iface.c \
    src/uct/addon/simple_link.c

if HAVE_RDMA
test_fuzz_weft_fuzz_SOURCES += test/fuzz/rdma.c
endif

if HAVE_FABRIC
test_fuzz_weft_fuzz_SOURCES += test/fuzz/provider.c test/fuzz/provider_ep.c test/fuzz/provider.h
test_fuzz_weft_fuzz_LDADD    = $(libweft_fi_la_OBJECTS) $(libweft_fi_la_LIBADD) $(FUZZ_ENGINE)
EXTRA_test_fuzz_weft_fuzz_DEPENDENCIES = libweft-fi.la
else
test_fuzz_weft_fuzz_LDADD = libweft_ucp.la $(linked_rdma) libweft_uct.la libweft_ucs.la \
                            $(FUZZ_ENGINE)
endif

# The targets keep their own time, and nothing that they make up reaches a socket, a name server or
# a process's memory.
test_fuzz_weft_fuzz_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime,--wrap=connect \
    -Wl,--wrap=uct_udp_socket_send,--wrap=uct_udp_socket_receive,--wrap=getaddrinfo \
    -Wl,--wrap=process_vm_readv,--wrap=process_vm_writev

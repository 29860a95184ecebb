check_PROGRAMS += test/fuzz/weft_fuzz
TESTS          += test/fuzz/weft_fuzz
EXTRA_DIST     += test/fuzz/corpus test/fuzz/run

test_fuzz_weft_fuzz_CPPFLAGS = $(AM_CPPFLAGS) -DFUZZ_CORPUS='"$(abs_top_srcdir)/test/fuzz/corpus"'
test_fuzz_weft_fuzz_LDADD    = libweft_ucp.la libweft_uct.la libweft_ucs.la $(FUZZ_ENGINE)
test_fuzz_weft_fuzz_SOURCES  = \
    test/fuzz/datagrams.c \
    test/fuzz/fuzz.c \
    test/fuzz/fuzz.h \
    test/fuzz/link.c \
    test/fuzz/link.h \
    test/fuzz/main.c \
    test/fuzz/program.c \
    test/fuzz/program.h \
    test/fuzz/session.c \
    test/fuzz/settings.c \
    test/fuzz/wireup.c

# The targets keep their own time, and nothing that they make up reaches a socket.
test_fuzz_weft_fuzz_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime,--wrap=connect \
    -Wl,--wrap=uct_udp_socket_send,--wrap=uct_udp_socket_receive

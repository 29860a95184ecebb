if HAVE_GTEST
check_PROGRAMS += test/gtest/weft_gtest
TESTS          += test/gtest/weft_gtest
endif

test_gtest_weft_gtest_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/test/gtest $(GTEST_CFLAGS)
test_gtest_weft_gtest_LDADD    = libweft_ucp.la $(linked_rdma) libweft_uct.la libweft_ucs.la \
                                 $(GTEST_LIBS)
test_gtest_weft_gtest_SOURCES  = test/gtest/main.cc test/gtest/patience.h

test_gtest_weft_gtest_SOURCES += \
    test/gtest/ucs/config_fixture.h \
    test/gtest/ucs/test_client_headers.cc \
    test/gtest/ucs/test_config.cc \
    test/gtest/ucs/test_log.cc

test_gtest_weft_gtest_SOURCES += \
    test/gtest/ucs/async/test_async.cc \
    test/gtest/ucs/datastruct/test_containers.cc \
    test/gtest/ucs/services.h \
    test/gtest/ucs/stats/test_stats.cc \
    test/gtest/ucs/sys/test_sys.cc \
    test/gtest/ucs/type/test_class.cc

test_gtest_weft_gtest_SOURCES += \
    test/gtest/uct/iface_pair.h \
    test/gtest/uct/link_node.h \
    test/gtest/uct/test_config.cc \
    test/gtest/uct/test_hello.cc \
    test/gtest/uct/test_iface.cc \
    test/gtest/uct/test_linger.cc \
    test/gtest/uct/test_link.cc \
    test/gtest/uct/test_md.cc \
    test/gtest/uct/test_udp.cc \
    test/gtest/uct/test_udp_sim.cc \
    test/gtest/uct/transport.h

test_gtest_weft_gtest_SOURCES += \
    test/gtest/uct/cm_fixture.h \
    test/gtest/uct/test_cm.cc \
    test/gtest/uct/test_ip_cm.cc \
    test/gtest/uct/test_replay.cc \
    test/gtest/uct/test_tcp_cm.cc

test_gtest_weft_gtest_SOURCES += test/gtest/ucp/fixture.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/fixture.h
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/operands.h
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_am.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_rma.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_passive.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_memory.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_stream.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_listener.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_wakeup.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_threads.cc

test_gtest_weft_gtest_SOURCES += test/gtest/ucp/tag_fixture.h
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_bad_input.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_callback.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_early_exit.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_context.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_cost.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_datatype.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_handover.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_match.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_pairing.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_parting.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_pieces.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_name.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_rank.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_request.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_session.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_stripes.cc
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_tag.cc

# test_cost.cc counts the library's allocations.
test_gtest_weft_gtest_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc \
    -Wl,--wrap=reallocarray,--wrap=aligned_alloc,--wrap=posix_memalign
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_version.cc

test_gtest_weft_gtest_SOURCES += test/gtest/rdma.cc test/gtest/rdma.h
if HAVE_RDMA
test_gtest_weft_gtest_SOURCES += test/gtest/ucp/test_rdma.cc test/gtest/uct/test_rdmacm.cc
endif

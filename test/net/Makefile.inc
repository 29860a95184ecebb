if HAVE_GTEST
check_PROGRAMS += test/net/weft_net
TESTS          += test/net/weft_net
endif

test_net_weft_net_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_net_weft_net_LDADD    = libweft_ucp.la libweft_uct.la libweft_ucs.la $(GTEST_LIBS)
test_net_weft_net_SOURCES  =
test_net_weft_net_SOURCES += test/net/host.cc
test_net_weft_net_SOURCES += test/net/node.cc
test_net_weft_net_SOURCES += test/net/process.cc
test_net_weft_net_SOURCES += test/net/scenario.cc
test_net_weft_net_SOURCES += test/net/test_death.cc
test_net_weft_net_SOURCES += test/net/test_delivery.cc
test_net_weft_net_SOURCES += test/net/test_drain.cc
test_net_weft_net_SOURCES += test/net/test_lanes.cc
test_net_weft_net_SOURCES += test/net/test_local.cc
test_net_weft_net_SOURCES += test/net/test_loss.cc
test_net_weft_net_SOURCES += test/net/test_one_sided.cc
test_net_weft_net_SOURCES += test/net/test_paths.cc
test_net_weft_net_SOURCES += test/net/test_queues.cc
test_net_weft_net_SOURCES += test/net/test_resume.cc
test_net_weft_net_SOURCES += test/net/test_server.cc
test_net_weft_net_SOURCES += test/net/test_settings.cc
test_net_weft_net_SOURCES += test/net/test_sites.cc
test_net_weft_net_SOURCES += test/net/test_soak.cc
test_net_weft_net_SOURCES += test/net/test_udp.cc
test_net_weft_net_SOURCES += test/net/host.h
test_net_weft_net_SOURCES += test/net/node.h
test_net_weft_net_SOURCES += test/net/process.h
test_net_weft_net_SOURCES += test/net/scenario.h
test_net_weft_net_SOURCES += test/net/soak_ledger.h
test_net_weft_net_SOURCES += test/net/soak_player.h

if HAVE_FABRIC
if HAVE_GTEST
EXTRA_PROGRAMS = test/fabric/weft_fabric
endif
endif

# It links none of Weft: libfabric loads the provider from the build tree.
test_fabric_weft_fabric_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS) $(GTEST_CFLAGS) \
                                   -DPROVIDER_FOLDER='"$(abs_top_builddir)/.libs"'
test_fabric_weft_fabric_LDADD    = $(FABRIC_LIBS) $(GTEST_LIBS)
test_fabric_weft_fabric_SOURCES  = test/fabric/main.cc
test_fabric_weft_fabric_SOURCES += test/fabric/fixture.cc
test_fabric_weft_fabric_SOURCES += test/fabric/fixture.h

test_fabric_weft_fabric_SOURCES += test/fabric/test_atomic.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_completion.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_connection.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_endpoint.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_message.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_peer.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_rma.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_threads.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_trigger.cc

# test_rma.cc watches the provider's calls of msync().
test_fabric_weft_fabric_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic-symbol=msync

test_fabric_weft_fabric_SOURCES += test/fabric/test_av.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_info.cc
test_fabric_weft_fabric_SOURCES += test/fabric/test_raw.cc

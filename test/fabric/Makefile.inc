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

test_fabric_weft_fabric_SOURCES += test/fabric/test_message.cc

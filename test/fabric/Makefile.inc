EXTRA_DIST += test/fabric

if HAVE_FABRIC
if HAVE_GTEST
check_PROGRAMS += test/fabric/weft_fabric
TESTS          += test/fabric/weft_fabric
endif
endif

# It links none of Weft: libfabric loads the provider from the build tree. main.cc includes the rest.
test_fabric_weft_fabric_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS) $(GTEST_CFLAGS) \
                                   -DPROVIDER_FOLDER='"$(abs_top_builddir)/.libs"'
test_fabric_weft_fabric_LDADD    = $(FABRIC_LIBS) $(GTEST_LIBS)
test_fabric_weft_fabric_SOURCES  = test/fabric/main.cc

# Checking the tests' own code would double the time to compile it, so ASan only watches the heap
# there. test_rma.cc watches the provider's calls of msync().
test_fabric_weft_fabric_CXXFLAGS = $(AM_CXXFLAGS) -fno-sanitize=address,undefined
test_fabric_weft_fabric_LDFLAGS  = $(AM_LDFLAGS) $(SANITIZER_FLAGS) \
                                   -Wl,--export-dynamic-symbol=msync

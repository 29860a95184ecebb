EXTRA_DIST += test/abi test/layers

include test/gtest/Makefile.inc

EXTRA_DIST += test/abi test/layers test/links

include test/gtest/Makefile.inc
include test/net/Makefile.inc
include test/fabric/Makefile.inc
include test/fuzz/Makefile.inc
include test/sim/Makefile.inc
include test/sweep/Makefile.inc

EXTRA_DIST += test/bench test/mpi test/tools test/tuning

EXTRA_DIST += test/addon test/examples

include test/gtest/Makefile.inc

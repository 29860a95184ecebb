# What the programs share. Each takes from it only the files that it uses.
noinst_LTLIBRARIES += libweft_tools.la

libweft_tools_la_SOURCES = \
    src/tools/oob.c \
    src/tools/oob.h \
    src/tools/option.c \
    src/tools/option.h \
    src/tools/prefix.c \
    src/tools/prefix.h \
    src/tools/provider_path.c \
    src/tools/provider_path.h \
    src/tools/tool.c \
    src/tools/tool.h

# The command is not linked with the libraries; it loads them itself (see library.h).
bin_PROGRAMS += weft
dist_man1_MANS = docs/weft.1

weft_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
weft_LDADD    = libweft_tools.la $(JANSSON_LIBS) -ldl -lm
weft_SOURCES  = \
    src/tools/bench/batch.c \
    src/tools/bench/batch.h \
    src/tools/bench/bench.c \
    src/tools/bench/bench.h \
    src/tools/bench/control.c \
    src/tools/bench/control.h \
    src/tools/bench/link.c \
    src/tools/bench/link.h \
    src/tools/bench/options.c \
    src/tools/bench/options.h \
    src/tools/bench/process.c \
    src/tools/bench/process.h \
    src/tools/bench/progress.c \
    src/tools/bench/progress.h \
    src/tools/bench/report.c \
    src/tools/bench/report.h \
    src/tools/bench/session.c \
    src/tools/bench/session.h \
    src/tools/bench/tests.c \
    src/tools/bench/tests.h \
    src/tools/bench/timer.c \
    src/tools/bench/timer.h \
    src/tools/library.c \
    src/tools/library.h \
    src/tools/weft/main.c \
    src/tools/weft/run.c \
    src/tools/weft/run.h

install-exec-hook: install-perftest
uninstall-local: uninstall-perftest
.PHONY: install-perftest uninstall-perftest

install-perftest:
	ln -sf weft "$(DESTDIR)$(bindir)/ucx_perftest"

uninstall-perftest:
	rm -f "$(DESTDIR)$(bindir)/ucx_perftest"

include src/tools/info/Makefile.inc
include src/tools/check/Makefile.inc
include src/tools/doctor/Makefile.inc

noinst_LTLIBRARIES += libweft_ucm.la
lib_LTLIBRARIES    += libucm.la

libweft_ucm_la_SOURCES = src/ucm/event/event.c

libucm_la_SOURCES = src/ucm/asan.c
libucm_la_LIBADD  = libweft_ucm.la
libucm_la_LDFLAGS = $(LIBRARY_LDFLAGS)/ucm.map

public_headers += src/ucm/api/ucm.h

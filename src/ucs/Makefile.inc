noinst_LTLIBRARIES += libweft_ucs.la
lib_LTLIBRARIES    += libucs.la

libweft_ucs_la_CPPFLAGS = $(AM_CPPFLAGS) $(INIH_CFLAGS) $(NUMA_CFLAGS) \
                          -DUCS_SYSCONFDIR='"$(sysconfdir)"'
libweft_ucs_la_LIBADD   = $(INIH_LIBS) $(NUMA_LIBS)
libweft_ucs_la_SOURCES  =

libucs_la_SOURCES =
libucs_la_LIBADD  = libweft_ucs.la
libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS)/ucs.map

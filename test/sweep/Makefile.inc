# Only ASan sees leaks of memory, so contrib/test runs this under it, and "make check" does not.
check_PROGRAMS += test/sweep/weft_sweep

test_sweep_weft_sweep_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
test_sweep_weft_sweep_SOURCES  = \
    test/sweep/faults.c \
    test/sweep/main.c \
    test/sweep/sweep.h \
    test/sweep/ucp.c

if HAVE_FABRIC
test_sweep_weft_sweep_SOURCES += test/sweep/fabric.c
test_sweep_weft_sweep_LDADD    = $(libweft_fi_la_OBJECTS) $(libweft_fi_la_LIBADD)
EXTRA_test_sweep_weft_sweep_DEPENDENCIES = libweft-fi.la
else
test_sweep_weft_sweep_LDADD = libweft_ucp.la libweft_uct.la libweft_ucs.la
endif

test_sweep_weft_sweep_LDFLAGS = $(AM_LDFLAGS) \
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=aligned_alloc \
    -Wl,--wrap=posix_memalign,--wrap=strdup,--wrap=strndup,--wrap=asprintf,--wrap=getifaddrs \
    -Wl,--wrap=tsearch,--wrap=mmap,--wrap=munmap,--wrap=socket,--wrap=accept4,--wrap=fopen \
    -Wl,--wrap=epoll_create1,--wrap=epoll_ctl,--wrap=eventfd,--wrap=timerfd_create \
    -Wl,--wrap=memfd_create,--wrap=pthread_create

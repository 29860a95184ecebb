noinst_LTLIBRARIES += libweft_ucs.la
lib_LTLIBRARIES    += libucs.la

libweft_ucs_la_CPPFLAGS = $(AM_CPPFLAGS) $(INIH_CFLAGS) $(NUMA_CFLAGS) \
                          -DUCS_SYSCONFDIR='"$(sysconfdir)"'
libweft_ucs_la_LIBADD   = $(INIH_LIBS) $(NUMA_LIBS)

libucs_la_SOURCES =
libucs_la_LIBADD  = libweft_ucs.la
libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS)/ucs.map

public_headers += \
    src/ucs/algorithm/crc.h \
    src/ucs/arch/atomic.h \
    src/ucs/arch/bitops.h \
    src/ucs/async/async_fwd.h \
    src/ucs/config/global_opts.h \
    src/ucs/config/parser.h \
    src/ucs/config/types.h \
    src/ucs/datastruct/callbackq.h \
    src/ucs/datastruct/callbackq_compat.h \
    src/ucs/datastruct/linear_func.h \
    src/ucs/datastruct/list.h \
    src/ucs/datastruct/mpool.h \
    src/ucs/datastruct/pgtable.h \
    src/ucs/datastruct/string_buffer.h \
    src/ucs/debug/debug.h \
    src/ucs/debug/log_def.h \
    src/ucs/debug/memtrack.h \
    src/ucs/memory/memory_type.h \
    src/ucs/memory/rcache.h \
    src/ucs/profile/profile_defs.h \
    src/ucs/profile/profile_on.h \
    src/ucs/stats/stats_fwd.h \
    src/ucs/sys/compiler_def.h \
    src/ucs/sys/event_set.h \
    src/ucs/sys/math.h \
    src/ucs/sys/preprocessor.h \
    src/ucs/sys/sock.h \
    src/ucs/sys/string.h \
    src/ucs/sys/topo/base/topo.h \
    src/ucs/sys/uid.h \
    src/ucs/time/time_def.h \
    src/ucs/type/class.h \
    src/ucs/type/cpu_set.h \
    src/ucs/type/spinlock.h \
    src/ucs/type/status.h \
    src/ucs/type/thread_mode.h

libweft_ucs_la_SOURCES = \
    src/ucs/algorithm/crc.c \
    src/ucs/async/async.c \
    src/ucs/async/async.h \
    src/ucs/async/handler.c \
    src/ucs/config/bounded_types.c \
    src/ucs/config/bounded_types.h \
    src/ucs/config/displaced.c \
    src/ucs/config/displaced.h \
    src/ucs/config/global_config.h \
    src/ucs/config/global_opts.c \
    src/ucs/config/global_types.c \
    src/ucs/config/host.c \
    src/ucs/config/host.h \
    src/ucs/config/list_types.c \
    src/ucs/config/parser.c \
    src/ucs/config/print.c \
    src/ucs/config/scalar_types.c \
    src/ucs/config/sources.c \
    src/ucs/config/sources.h \
    src/ucs/config/table.c \
    src/ucs/config/table.h \
    src/ucs/config/trust.c \
    src/ucs/config/trust.h \
    src/ucs/config/unused.c \
    src/ucs/config/unused.h \
    src/ucs/datastruct/callbackq.c \
    src/ucs/datastruct/hash.c \
    src/ucs/datastruct/hash.h \
    src/ucs/datastruct/heap.c \
    src/ucs/datastruct/heap.h \
    src/ucs/datastruct/id_table.c \
    src/ucs/datastruct/id_table.h \
    src/ucs/datastruct/mpool.c \
    src/ucs/datastruct/mpool.inl \
    src/ucs/datastruct/pgtable.c \
    src/ucs/datastruct/queue.h \
    src/ucs/debug/assert.h \
    src/ucs/debug/debug.c \
    src/ucs/debug/log.c \
    src/ucs/debug/log.h \
    src/ucs/debug/output.h \
    src/ucs/memory/memfd.c \
    src/ucs/memory/memfd.h \
    src/ucs/memory/memory_type.c \
    src/ucs/memory/memtrack.c \
    src/ucs/memory/numa.c \
    src/ucs/memory/numa.h \
    src/ucs/memory/rcache.c \
    src/ucs/profile/profile.c \
    src/ucs/stats/report.c \
    src/ucs/stats/report.h \
    src/ucs/stats/stats.c \
    src/ucs/stats/stats.h \
    src/ucs/stats/trigger.c \
    src/ucs/sys/atomic.h \
    src/ucs/sys/copy.c \
    src/ucs/sys/copy.h \
    src/ucs/sys/endian.h \
    src/ucs/sys/error.c \
    src/ucs/sys/error.h \
    src/ucs/sys/fd.c \
    src/ucs/sys/fd.h \
    src/ucs/sys/file.h \
    src/ucs/sys/inet.h \
    src/ucs/sys/netdev.c \
    src/ucs/sys/netdev.h \
    src/ucs/sys/route.c \
    src/ucs/sys/route.h \
    src/ucs/sys/sock.c \
    src/ucs/sys/sys.c \
    src/ucs/sys/sys.h \
    src/ucs/sys/thread.h \
    src/ucs/sys/unix_sock.c \
    src/ucs/sys/unix_sock.h \
    src/ucs/sys/usage.c \
    src/ucs/sys/usage.h \
    src/ucs/text/string.c \
    src/ucs/text/string_buffer.c \
    src/ucs/time/time.h \
    src/ucs/type/class.c \
    src/ucs/type/spinlock.c \
    src/ucs/type/status.c \
    src/ucs/type/thread_mode.c

EXTRA_DIST += config/ucx.conf

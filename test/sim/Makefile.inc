check_PROGRAMS += test/sim/weft_sim
TESTS          += test/sim/weft_sim

test_sim_weft_sim_SOURCES = \
    test/sim/access.c \
    test/sim/endpoint.c \
    test/sim/inspect.c \
    test/sim/link.h \
    test/sim/main.c \
    test/sim/message.c \
    test/sim/network.c \
    test/sim/network.h \
    test/sim/op.c \
    test/sim/program.c \
    test/sim/program.h \
    test/sim/rails.c \
    test/sim/resumable.c \
    test/sim/stream.c \
    test/sim/transport.c \
    test/sim/world.c \
    test/sim/world.h

test_sim_weft_sim_LDADD = libweft_ucp.la libweft_uct.la libweft_ucs.la

# The simulator supplies the time, the timers, the random numbers, the only transport and the
# network that each worker is on.
test_sim_weft_sim_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime,--wrap=ucs_random_bytes \
    -Wl,--wrap=usleep,--wrap=ucs_netdev_name_of \
    -Wl,--wrap=ucs_async_timer_start,--wrap=ucs_async_timer_stop,--wrap=uct_components \
    -Wl,--wrap=ucs_sys_net_id

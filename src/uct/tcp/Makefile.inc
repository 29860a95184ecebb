libweft_uct_la_SOURCES += \
    src/uct/tcp/tcp.h \
    src/uct/tcp/tcp_cm.c \
    src/uct/tcp/tcp_cm.h \
    src/uct/tcp/tcp_drain.c \
    src/uct/tcp/tcp_iface.c \
    src/uct/tcp/tcp_keep.c \
    src/uct/tcp/tcp_link.c \
    src/uct/tcp/tcp_progress.c \
    src/uct/tcp/tcp_resume.c \
    src/uct/tcp/tcp_rx.c \
    src/uct/tcp/tcp_socket.c \
    src/uct/tcp/tcp_socket.h \
    src/uct/tcp/tcp_timers.c \
    src/uct/tcp/tcp_tx.c \
    src/uct/tcp/tcp_write.c

libweft_uct_la_SOURCES += \
    src/uct/udp/udp.h \
    src/uct/udp/udp_cm.c \
    src/uct/udp/udp_cm.h \
    src/uct/udp/udp_cm_socket.c \
    src/uct/udp/udp_conn.h \
    src/uct/udp/udp_conn_rx.c \
    src/uct/udp/udp_conn_tx.c \
    src/uct/udp/udp_drain.c \
    src/uct/udp/udp_iface.c \
    src/uct/udp/udp_input.c \
    src/uct/udp/udp_keepalive.c \
    src/uct/udp/udp_link.c \
    src/uct/udp/udp_path.c \
    src/uct/udp/udp_path.h \
    src/uct/udp/udp_progress.c \
    src/uct/udp/udp_ranges.c \
    src/uct/udp/udp_ranges.h \
    src/uct/udp/udp_resume.c \
    src/uct/udp/udp_send.c \
    src/uct/udp/udp_socket.c \
    src/uct/udp/udp_socket.h \
    src/uct/udp/udp_stack.c \
    src/uct/udp/udp_stack.h \
    src/uct/udp/udp_stream.c \
    src/uct/udp/udp_wire.h

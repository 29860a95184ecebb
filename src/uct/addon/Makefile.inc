# Only the shared library loads add-ons, since they are linked with it.
libuct_la_SOURCES += \
    src/uct/addon/loader.c \
    src/uct/addon/note.c \
    src/uct/addon/note.h \
    src/uct/base/addon.h
libuct_la_LIBADD += -ldl

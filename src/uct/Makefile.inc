
public_headers += \
    src/uct/api/tl.h \
    src/uct/api/uct.h \
    src/uct/api/uct_def.h \
    src/uct/api/version.h

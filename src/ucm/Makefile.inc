
public_headers += \
    src/ucm/api/ucm.h

pkglibexec_PROGRAMS += weft-check

weft_check_LDFLAGS = $(COMMAND_LDFLAGS)
weft_check_LDADD   = libweft_tools.la libuct.la libucs.la
weft_check_SOURCES = \
    src/tools/check/agent.c \
    src/tools/check/agent.h \
    src/tools/check/check.h \
    src/tools/check/frames.c \
    src/tools/check/frames.h \
    src/tools/check/main.c \
    src/tools/check/manager.c \
    src/tools/check/manager.h \
    src/tools/check/node.c \
    src/tools/check/node.h \
    src/tools/check/rules.c \
    src/tools/check/rules_cm.c \
    src/tools/check/rules_fast.c

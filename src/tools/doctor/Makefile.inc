pkglibexec_PROGRAMS += weft-doctor

weft_doctor_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
weft_doctor_LDFLAGS  = $(COMMAND_LDFLAGS)
weft_doctor_LDADD    = libweft_tools.la libucp.la libuct.la libucs.la $(JANSSON_LIBS)
weft_doctor_SOURCES  = \
    src/tools/doctor/direct.c \
    src/tools/doctor/doctor.h \
    src/tools/doctor/host.c \
    src/tools/doctor/library.c \
    src/tools/doctor/main.c \
    src/tools/doctor/mpi.c \
    src/tools/doctor/paths.c \
    src/tools/doctor/rdma.c \
    src/tools/doctor/report.c \
    src/tools/doctor/talk.c \
    src/tools/doctor/trial.c

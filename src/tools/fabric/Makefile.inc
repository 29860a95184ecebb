if HAVE_FABRIC
pkglibexec_PROGRAMS += weft-fabric
endif

weft_fabric_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS) -DCOMMANDDIR_TO_LIBDIR='"$(COMMANDDIR_TO_LIBDIR)"'
weft_fabric_LDFLAGS  = $(COMMAND_LDFLAGS)
weft_fabric_LDADD    = libweft_tools.la $(FABRIC_LIBS) -ldl
weft_fabric_SOURCES  = \
    src/tools/fabric/main.c \
    src/tools/fabric/query.c \
    src/tools/fabric/query.h

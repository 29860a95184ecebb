pkglibexec_PROGRAMS += weft-info

# libucp exports only its API, so the table of its settings is built in here too.
weft_info_CPPFLAGS = $(AM_CPPFLAGS)
weft_info_LDFLAGS  = $(COMMAND_LDFLAGS)
weft_info_LDADD    = libweft_tools.la libucp.la libuct.la libucs.la -ldl
weft_info_SOURCES  = \
    src/tools/info/devices.c \
    src/tools/info/info.h \
    src/tools/info/main.c \
    src/tools/info/objects.c \
    src/tools/info/settings.c \
    src/tools/info/system.c \
    src/ucp/config/settings.c

install-exec-hook: install-ucx-info
uninstall-local: uninstall-ucx-info
.PHONY: install-ucx-info uninstall-ucx-info

install-ucx-info:
	ln -sf weft "$(DESTDIR)$(bindir)/ucx_info"

uninstall-ucx-info:
	rm -f "$(DESTDIR)$(bindir)/ucx_info"

# Only the shared library loads add-ons, since they are linked with it.
libuct_la_SOURCES += \
    src/uct/addon/addon.h \
    src/uct/addon/loader.c \
    src/uct/addon/note.c \
    src/uct/addon/note.h \
    src/uct/addon/simple.h \
    src/uct/addon/simple_iface.c \
    src/uct/addon/simple_link.c \
    src/uct/addon/simple_transport.h \
    src/uct/addon/transport.h
libuct_la_LIBADD += -ldl

pkgconfig_DATA += config/weft-transport.pc

# What transport.h includes is Weft's alone, so it goes under include/weft, apart from UCX's API.
list_transport_headers = cd $(srcdir) && $(CC) -D_GNU_SOURCE -Isrc -MM src/uct/addon/transport.h | \
    tr ' ' '\n' | sed -n '/addon\/transport/d; s|^src/||p' | sort -u

install-data-local: install-transport-headers
uninstall-local: uninstall-transport-headers
.PHONY: install-transport-headers uninstall-transport-headers

install-transport-headers:
	for header in $$($(list_transport_headers)); do \
	    case " $(public_headers) " in *" src/$$header "*) continue ;; esac; \
	    $(MKDIR_P) "$(DESTDIR)$(pkgincludedir)/$${header%/*}" && \
	    $(INSTALL_HEADER) -p $(srcdir)/src/$$header "$(DESTDIR)$(pkgincludedir)/$$header" || exit; \
	done
	$(INSTALL_HEADER) -p $(srcdir)/src/uct/addon/transport.h "$(DESTDIR)$(pkgincludedir)"

uninstall-transport-headers:
	for header in transport.h $$($(list_transport_headers)); do \
	    rm -f "$(DESTDIR)$(pkgincludedir)/$$header"; \
	done

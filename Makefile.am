# One non-recursive build. Each directory adds to these lists from its own fragment.
ACLOCAL_AMFLAGS = -I config/m4

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir)/src
AM_CFLAGS   = -std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter \
              -fno-semantic-interposition -fno-plt
AM_CXXFLAGS = -std=gnu++17 -pthread -Wall

# Calls inside a library bind locally, and its version script says what it exports.
LIBRARY_LDFLAGS = -pthread -Wl,-Bsymbolic-functions -Wl,--version-script=$(top_srcdir)/config

# A header that clients include is listed as "public_headers += src/ucs/type/status.h" and is
# installed at the same path under include/. Every other header goes in its library's _SOURCES.
public_headers =
noinst_HEADERS = $(public_headers)

install-data-local:
	for header in $(public_headers:src/%=%); do \
	    $(MKDIR_P) "$(DESTDIR)$(includedir)/$${header%/*}" && \
	    $(INSTALL_HEADER) $(srcdir)/src/$$header "$(DESTDIR)$(includedir)/$$header" || exit; \
	done

uninstall-local:
	cd "$(DESTDIR)$(includedir)" && rm -f $(public_headers:src/%=%)

bin_PROGRAMS       =
check_PROGRAMS     =
lib_LTLIBRARIES    =
noinst_LTLIBRARIES =
EXTRA_DIST         = autogen.sh
TESTS              =

include src/ucs/Makefile.inc
include src/ucm/Makefile.inc
include src/uct/Makefile.inc
include src/ucp/Makefile.inc
include src/tools/Makefile.inc
include test/Makefile.inc

# One non-recursive build. Each directory adds to these lists from its own fragment.
ACLOCAL_AMFLAGS = -I config/m4

# Pairing the stores of list operations into vectors makes the data path slower. A function
# starts on a cache line, so that its loops' speed does not change with the code before it.
TUNING_FLAGS = -fno-tree-slp-vectorize -falign-functions=64

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir)/src
AM_CFLAGS   = -std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter $(WERROR_FLAGS) \
              -fno-semantic-interposition -fno-plt $(TUNING_FLAGS) $(SANITIZER_FLAGS)
AM_CXXFLAGS = -std=gnu++17 -pthread -Wall $(SANITIZER_FLAGS)

# Programs and libraries find Weft's libraries relative to themselves, unless LD_LIBRARY_PATH says
# otherwise. A program with its own _LDFLAGS must include $(AM_LDFLAGS) in them.
AM_LDFLAGS = -Wl,--enable-new-dtags -Wl,-rpath,'$$ORIGIN/$(BINDIR_TO_LIBDIR)'

# Calls inside a library bind locally, its version script says what it exports, and it stays loaded
# because the service thread may be running its code. Used as
# "libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS)/ucs.map".
LIBRARY_LDFLAGS = -pthread -Wl,-z,nodelete -Wl,--enable-new-dtags -Wl,-rpath,'$$ORIGIN' -Wl,-Bsymbolic-functions \
                  -Wl,--version-script=$(top_srcdir)/config

# For an add-on, in pkglib_LTLIBRARIES, and for a subcommand that is a program of its own, in
# pkglibexec_PROGRAMS.
ADDON_LDFLAGS   = -module -avoid-version -pthread -Wl,--enable-new-dtags -Wl,-rpath,'$$ORIGIN/..' \
                  -Wl,-Bsymbolic-functions -Wl,--version-script=$(top_srcdir)/config/addon.map
COMMAND_LDFLAGS = -pthread -Wl,--enable-new-dtags -Wl,-rpath,'$$ORIGIN/$(COMMANDDIR_TO_LIBDIR)'

# A header that clients include is listed as "public_headers += src/ucs/type/status.h" and is
# installed at the same path under include/. Every other header goes in its library's _SOURCES.
public_headers =
noinst_HEADERS = $(public_headers)

pkglib_LTLIBRARIES  =
pkglibexec_PROGRAMS =

bin_PROGRAMS       =
check_PROGRAMS     =
lib_LTLIBRARIES    =
noinst_LTLIBRARIES =
TESTS              =
EXTRA_DIST         = .clang-format .clang-tidy .flake8 CHANGELOG.md LICENSE README.md autogen.sh \
                     contrib docs \
                     config/addon.map config/ucm.map config/ucp.map config/ucs.map config/uct.map \
                     config/weft.bash test/release

pkgconfigdir   = $(libdir)/pkgconfig
pkgconfig_DATA = config/ucx.pc config/ucx-ucs.pc config/ucx-uct.pc config/weft.pc

cmakedir        = $(libdir)/cmake/ucx
cmake_DATA      = config/cmake/ucx-config.cmake
dist_cmake_DATA = config/cmake/ucx-config-version.cmake

# Libraries are installed in this order, so each comes after those that it needs.
include src/ucs/Makefile.inc
include src/ucm/Makefile.inc
include src/uct/Makefile.inc
include src/ucp/Makefile.inc
include src/fabric/Makefile.inc
include src/tools/Makefile.inc
include src/tools/fabric/Makefile.inc
include test/Makefile.inc

# The hooks have no recipes of their own, so that fragments can add to them in the same way.
install-data-local: install-headers install-completion
install-exec-hook: remove-la-files
uninstall-local: uninstall-headers uninstall-libraries uninstall-completion
.PHONY: install-headers uninstall-headers remove-la-files uninstall-libraries \
        install-completion uninstall-completion

# These are linked again as they are installed. Naming the targets outright would replace their rules.
install_after_libraries = install-pkglibLTLIBRARIES install-pkglibexecPROGRAMS
$(install_after_libraries): install-libLTLIBRARIES

install-headers:
	for header in $(public_headers:src/%=%); do \
	    $(MKDIR_P) "$(DESTDIR)$(includedir)/$${header%/*}" && \
	    $(INSTALL_HEADER) -p $(srcdir)/src/$$header "$(DESTDIR)$(includedir)/$$header" || exit; \
	done

uninstall-headers:
	for header in $(public_headers:src/%=%); do rm -f "$(DESTDIR)$(includedir)/$$header"; done

install-completion:
	$(MKDIR_P) "$(DESTDIR)$(datadir)/bash-completion/completions"
	$(INSTALL_DATA) $(srcdir)/config/weft.bash "$(DESTDIR)$(datadir)/bash-completion/completions/weft"

uninstall-completion:
	rm -f "$(DESTDIR)$(datadir)/bash-completion/completions/weft"

# Libtool's .la files hold absolute paths. Without them it cannot uninstall, so that is done here.
remove-la-files:
	for la in $(lib_LTLIBRARIES); do rm -f "$(DESTDIR)$(libdir)/$$la"; done
	for la in $(pkglib_LTLIBRARIES); do rm -f "$(DESTDIR)$(pkglibdir)/$$la"; done

uninstall-libraries:
	for so in $(lib_LTLIBRARIES:.la=.so); do rm -f "$(DESTDIR)$(libdir)/$$so"*; done
	for so in $(pkglib_LTLIBRARIES:.la=.so); do rm -f "$(DESTDIR)$(pkglibdir)/$$so"; done

AC_PREREQ([2.69])
AC_INIT([Weft], [0.1.0], [], [weft])
AC_CONFIG_SRCDIR([src/ucp/api/ucp.h])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config/m4])
AC_CONFIG_HEADERS([config.h])
AC_PREFIX_DEFAULT([/opt/weft])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

# Only the tests are C++, and they take longer to optimize than to run.
: "${CFLAGS=-O2 -g}" "${CXXFLAGS=-O0 -g1}"

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

# Options for developers.
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat warnings in C code as errors])],
    [], [enable_werror=no])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_FLAGS], [-Werror])])

AC_ARG_WITH([sanitizer],
    [AS_HELP_STRING([--with-sanitizer=address|thread],
                    [build with ASan and UBSan, or with TSan])],
    [], [with_sanitizer=no])
# The check of C++'s vptrs needs a descriptor, which some tests leave none of.
AS_CASE([$with_sanitizer],
    [address], [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"
                SANITIZER_FLAGS="$SANITIZER_FLAGS -fno-omit-frame-pointer -fno-sanitize=vptr"],
    [thread],  [SANITIZER_FLAGS=-fsanitize=thread],
    [no],      [SANITIZER_FLAGS=],
    [AC_MSG_ERROR([--with-sanitizer takes address or thread, not "$with_sanitizer"])])
AC_SUBST([SANITIZER_FLAGS])

# Dependencies.
PKG_CHECK_MODULES([INIH], [inih], [],
    [AC_MSG_ERROR([inih was not found; on Debian, install libinih-dev and pkgconf])])
PKG_CHECK_MODULES([JANSSON], [jansson], [],
    [AC_MSG_ERROR([jansson was not found; on Debian, install libjansson-dev])])

AC_ARG_WITH([numa],
    [AS_HELP_STRING([--without-numa], [do not place memory with libnuma (default: if found)])],
    [], [with_numa=check])
have_numa=no
AS_IF([test "$with_numa" != no], [PKG_CHECK_MODULES([NUMA], [numa], [have_numa=yes], [:])])
AS_CASE([$have_numa,$with_numa],
    [yes,*],          [AC_DEFINE([HAVE_NUMA], [1], [libnuma is available])],
    [no,no|no,check], [],
    [AC_MSG_ERROR([libnuma was not found; install libnuma-dev, or use --without-numa])])

AC_ARG_WITH([rdma],
    [AS_HELP_STRING([--without-rdma], [do not build the RDMA components (default: if found)])],
    [], [with_rdma=check])
have_rdma=no
AS_IF([test "$with_rdma" != no],
    [PKG_CHECK_MODULES([RDMA], [libibverbs librdmacm], [have_rdma=yes], [:])])
AS_CASE([$have_rdma,$with_rdma],
    [yes,*],          [AC_DEFINE([HAVE_RDMA], [1], [libibverbs and librdmacm are available])],
    [no,no|no,check], [],
    [AC_MSG_ERROR([install libibverbs-dev and librdmacm-dev, or use --without-rdma])])
AM_CONDITIONAL([HAVE_RDMA], [test $have_rdma = yes])

AC_ARG_WITH([libfabric],
    [AS_HELP_STRING([--without-libfabric], [do not build the provider (default: if found)])],
    [], [with_libfabric=check])
have_fabric=no
AS_IF([test "$with_libfabric" != no],
    [PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17 nettle >= 3.6], [have_fabric=yes], [:])])
AS_CASE([$have_fabric,$with_libfabric],
    [yes,*],          [AC_DEFINE([HAVE_FABRIC], [1], [libfabric is available])],
    [no,no|no,check], [],
    [AC_MSG_ERROR([install libfabric-dev 1.17 or later and nettle-dev, or use --without-libfabric])])
AM_CONDITIONAL([HAVE_FABRIC], [test $have_fabric = yes])

PKG_CHECK_MODULES([GTEST], [gtest], [have_gtest=yes], [have_gtest=no])
AM_CONDITIONAL([HAVE_GTEST], [test $have_gtest = yes])

# The installed tree can be moved, so its parts find each other by relative paths. Libtool leaves
# libdir out of run paths when told that the loader searches it.
WEFT_RELATIVE_PATH([BINDIR_TO_LIBDIR], [$bindir], [$libdir])
WEFT_RELATIVE_PATH([BINDIR_TO_COMMANDDIR], [$bindir], [$libexecdir/weft])
WEFT_RELATIVE_PATH([COMMANDDIR_TO_LIBDIR], [$libexecdir/weft], [$libdir])
AC_DEFINE_UNQUOTED([BINDIR_TO_COMMANDDIR], ["$BINDIR_TO_COMMANDDIR"], [Where subcommands are])
WEFT_RELATIVE_PATH([LIBDIR_TO_PREFIX], [$libdir], [$prefix])
WEFT_RELATIVE_PATH([LIBDIR_TO_INCLUDEDIR], [$libdir], [$includedir])
LIBTOOL='env LT_SYS_LIBRARY_PATH=$(libdir): '$LIBTOOL

# Set in Makefile.am. Automake would take the names for the flags of targets.
AC_SUBST([ADDON_LDFLAGS])
AC_SUBST([COMMAND_LDFLAGS])
AC_SUBST([LIBRARY_LDFLAGS])

AC_CONFIG_FILES([Makefile config/cmake/ucx-config.cmake config/ucx.pc config/ucx-ucs.pc
                 config/ucx-uct.pc config/weft.pc config/weft-transport.pc])
AC_OUTPUT

cat <<END

$PACKAGE_STRING is configured.

  Prefix              $prefix
  Compiler            $CC $CFLAGS
  NUMA placement      $have_numa
  RDMA                $have_rdma
  libfabric provider  $have_fabric
  Unit tests (gtest)  $have_gtest
  Warnings as errors  $enable_werror
  Sanitizer           $with_sanitizer

END

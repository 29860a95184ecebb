# WEFT_RELATIVE_PATH(VARIABLE, FROM, TO)
# Substitutes VARIABLE with the path from one installation folder to another.
AC_DEFUN([WEFT_RELATIVE_PATH], [
$1=$(
    test "$prefix" = NONE && prefix=$ac_default_prefix
    test "$exec_prefix" = NONE && exec_prefix=$prefix
    eval "eval realpath -ms --relative-to=$2/ $3/"
) || AC_MSG_ERROR([cannot find the path from $2 to $3; GNU realpath is needed])
AC_SUBST([$1])
])

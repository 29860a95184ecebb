/* Helpers for C strings and for sizes written as text. None keeps state, and each output is
 * terminated unless its buffer has no room at all. */
#ifndef UCS_STRING_H_
#define UCS_STRING_H_

#include <ucs/sys/math.h>
#include <ucs/type/status.h>

#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

BEGIN_C_DECLS

#define UCS_NUMERIC_INF_STR "inf"
#define UCS_VALUE_AUTO_STR  "auto"

#define UCS_MEMUNITS_INF  ((size_t)-1)
#define UCS_MEMUNITS_AUTO ((size_t)-2)
#define UCS_ULUNITS_INF   ((unsigned long)-1)
#define UCS_ULUNITS_AUTO  ((unsigned long)-2)

/* Copies as much as fits, and returns dst. */
char *ucs_strncpy_safe(char *dst, const char *src, size_t len);

/* Copies as much as fits, and zeroes the rest of the buffer. */
void ucs_strncpy_zero(char *dest, const char *src, size_t max);

/* snprintf for callers to whom a cut result is acceptable. */
void ucs_snprintf_safe(char *buf, size_t size, const char *fmt, ...) UCS_F_PRINTF(3, 4);

/* Removes white space from both ends, in place, and returns str. */
char *ucs_strtrim(char *str);

/* The index of str in a NULL-ended list, or -1. */
ssize_t ucs_string_find_in_list(const char *str, const char **string_list, int case_sensitive);

/* Expands %p (process id), %h (host name), %u (user id) and %%. Other text stays as it is. */
void ucs_fill_filename_template(const char *tmpl, char *buf, size_t max);

/* Reads "100", "8k", "2MB", "inf" or "auto" into a size_t; k is 1024.
 * UCS_ERR_INVALID_PARAM: the text is anything else, or too large. */
ucs_status_t ucs_str_to_memunits(const char *buf, void *dest);

/* Writes a size exactly, as in "8K" or "8193", and returns buf. */
char *ucs_memunits_to_str(size_t value, char *buf, size_t max);

/* Writes "1K..inf", or one size if the two are equal, and returns buf. */
const char *ucs_memunits_range_str(size_t range_start, size_t range_end, char *buf, size_t max);

static inline const char *ucs_basename(const char *path)
{
    const char *slash = strrchr(path, '/');

    return (slash != NULL) ? (slash + 1) : path;
}

END_C_DECLS

#endif

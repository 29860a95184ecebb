/* Helpers for C strings and for sizes written as text. None keeps state. */
#include <ucs/sys/string.h>

#include <ucs/datastruct/string_buffer.h>

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Each is 1024 times the one before. */
static const char ucs_size_suffixes[] = "KMGTPE";

char *ucs_strncpy_safe(char *dst, const char *src, size_t len)
{
    if (len > 0) {
        size_t length = strnlen(src, len - 1);

        memcpy(dst, src, length);
        dst[length] = '\0';
    }
    return dst;
}

void ucs_strncpy_zero(char *dest, const char *src, size_t max)
{
    memset(dest, 0, max);
    ucs_strncpy_safe(dest, src, max);
}

void ucs_snprintf_safe(char *buf, size_t size, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(buf, size, fmt, ap);
    va_end(ap);
}

char *ucs_strtrim(char *str)
{
    const char *start = str;
    const char *end   = str + strlen(str);

    while ((start < end) && isspace((unsigned char)*start)) {
        ++start;
    }
    while ((start < end) && isspace((unsigned char)end[-1])) {
        --end;
    }

    memmove(str, start, end - start);
    str[end - start] = '\0';
    return str;
}

ssize_t ucs_string_find_in_list(const char *str, const char **string_list, int case_sensitive)
{
    int (*compare)(const char *, const char *) = case_sensitive ? strcmp : strcasecmp;

    for (ssize_t i = 0; string_list[i] != NULL; ++i) {
        if (compare(str, string_list[i]) == 0) {
            return i;
        }
    }
    return -1;
}

void ucs_fill_filename_template(const char *tmpl, char *buf, size_t max)
{
    char host[HOST_NAME_MAX + 1] = "";
    UCS_STRING_BUFFER_FIXED(name, buf, max);

    for (const char *p = tmpl; *p != '\0'; ++p) {
        if ((p[0] != '%') || (p[1] == '\0')) {
            ucs_string_buffer_appendf(&name, "%c", *p);
            continue;
        }

        switch (*++p) {
        case 'p':
            ucs_string_buffer_appendf(&name, "%d", getpid());
            break;
        case 'u':
            ucs_string_buffer_appendf(&name, "%u", getuid());
            break;
        case 'h':
            gethostname(host, sizeof(host));
            ucs_string_buffer_appendf(&name, "%s", host);
            break;
        case '%':
            ucs_string_buffer_appendf(&name, "%%");
            break;
        default:
            ucs_string_buffer_appendf(&name, "%%%c", *p);
        }
    }
}

ucs_status_t ucs_str_to_memunits(const char *buf, void *dest)
{
    size_t            *size  = dest;
    unsigned           shift = 0;
    unsigned long long count;
    const char        *suffix;
    char              *unit;

    if (strcasecmp(buf, UCS_NUMERIC_INF_STR) == 0) {
        *size = UCS_MEMUNITS_INF;
        return UCS_OK;
    }
    if (strcasecmp(buf, UCS_VALUE_AUTO_STR) == 0) {
        *size = UCS_MEMUNITS_AUTO;
        return UCS_OK;
    }
    if (!isdigit((unsigned char)*buf)) {
        return UCS_ERR_INVALID_PARAM;
    }

    errno = 0;
    count = strtoull(buf, &unit, 10);
    unit += strspn(unit, " ");

    suffix = memchr(ucs_size_suffixes, toupper((unsigned char)*unit), strlen(ucs_size_suffixes));
    if (suffix != NULL) {
        shift = 10 * (suffix - ucs_size_suffixes + 1);
        ++unit;
    }
    if ((*unit == 'b') || (*unit == 'B')) {
        ++unit;
    }

    if ((errno != 0) || (*unit != '\0') || (count > (SIZE_MAX >> shift))) {
        return UCS_ERR_INVALID_PARAM;
    }
    *size = count << shift;
    return UCS_OK;
}

char *ucs_memunits_to_str(size_t value, char *buf, size_t max)
{
    char suffix[2] = "";

    if (value == UCS_MEMUNITS_INF) {
        return ucs_strncpy_safe(buf, UCS_NUMERIC_INF_STR, max);
    }
    if (value == UCS_MEMUNITS_AUTO) {
        return ucs_strncpy_safe(buf, UCS_VALUE_AUTO_STR, max);
    }

    for (const char *next = ucs_size_suffixes; (value != 0) && (value % 1024 == 0); ++next) {
        value /= 1024;
        suffix[0] = *next;
    }
    ucs_snprintf_safe(buf, max, "%zu%s", value, suffix);
    return buf;
}

const char *ucs_memunits_range_str(size_t range_start, size_t range_end, char *buf, size_t max)
{
    char start[32], end[32];

    if (range_start == range_end) {
        return ucs_memunits_to_str(range_start, buf, max);
    }

    ucs_snprintf_safe(buf, max, "%s..%s", ucs_memunits_to_str(range_start, start, sizeof(start)),
                      ucs_memunits_to_str(range_end, end, sizeof(end)));
    return buf;
}

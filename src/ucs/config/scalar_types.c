/* The field types that hold one value. Reading is strict, ignores letter case and the locale, and
 * takes back whatever writing gives. Nothing here keeps state. */
#include <ucs/config/parser.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>

/* Largest first. */
static const struct {
    const char *name;
    uint64_t    nanoseconds;
} ucs_config_time_units[] = {
    {"m", 60000000000}, {"s", 1000000000}, {"ms", 1000000}, {"us", 1000}, {"ns", 1},
};

static int ucs_config_is_word(const char *buf, const char *word)
{
    return strcasecmp(buf, word) == 0;
}

static int ucs_config_write_word(char *buf, size_t max, const char *word)
{
    ucs_strncpy_safe(buf, word, max);
    return 1;
}

void ucs_config_release_nop(void *ptr, const void *arg)
{
}

void ucs_config_doc_nop(ucs_string_buffer_t *strb, const void *arg)
{
}

void ucs_config_help_generic(char *buf, size_t max, const void *arg)
{
    ucs_strncpy_safe(buf, arg, max);
}

static ucs_status_t ucs_config_clone_bytes(const void *src, void *dest, size_t size)
{
    memmove(dest, src, size);
    return UCS_OK;
}

ucs_status_t ucs_config_clone_int(const void *src, void *dest, const void *arg)
{
    return ucs_config_clone_bytes(src, dest, sizeof(int));
}

ucs_status_t ucs_config_clone_uint(const void *src, void *dest, const void *arg)
{
    return ucs_config_clone_bytes(src, dest, sizeof(unsigned));
}

ucs_status_t ucs_config_clone_ulong(const void *src, void *dest, const void *arg)
{
    return ucs_config_clone_bytes(src, dest, sizeof(unsigned long));
}

ucs_status_t ucs_config_clone_double(const void *src, void *dest, const void *arg)
{
    return ucs_config_clone_bytes(src, dest, sizeof(double));
}

ucs_status_t ucs_config_clone_range_spec(const void *src, void *dest, const void *arg)
{
    return ucs_config_clone_bytes(src, dest, sizeof(ucs_range_spec_t));
}

ucs_status_t ucs_config_clone_log_comp(const void *src, void *dest, const void *arg)
{
    return ucs_config_clone_bytes(src, dest, sizeof(ucs_log_component_config_t));
}

/* Strings */

int ucs_config_sscanf_string(const char *buf, void *dest, const void *arg)
{
    *(char **)dest = strdup(buf);
    return *(char **)dest != NULL;
}

int ucs_config_sprintf_string(char *buf, size_t max, const void *src, const void *arg)
{
    return ucs_config_write_word(buf, max, *(char *const *)src);
}

ucs_status_t ucs_config_clone_string(const void *src, void *dest, const void *arg)
{
    return ucs_config_sscanf_string(*(char *const *)src, dest, arg) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void ucs_config_release_string(void *ptr, const void *arg)
{
    free(*(char **)ptr);
    *(char **)ptr = NULL;
}

/* Whole numbers */

/* Reads a decimal or 0x number no greater than limit. Returns what follows it, or NULL. */
static const char *ucs_config_read_number(const char *buf, unsigned long limit,
                                          unsigned long *value)
{
    char *end;

    if (!isdigit((unsigned char)*buf)) {
        return NULL;
    }

    errno  = 0;
    *value = strtoul(buf, &end, (strncasecmp(buf, "0x", 2) == 0) ? 16 : 10);
    return ((errno == 0) && (*value <= limit)) ? (end + strspn(end, " ")) : NULL;
}

static int ucs_config_read_only_number(const char *buf, unsigned long limit, unsigned long *value)
{
    const char *rest = ucs_config_read_number(buf + (*buf == '+'), limit, value);

    return (rest != NULL) && (*rest == '\0');
}

int ucs_config_sscanf_int(const char *buf, void *dest, const void *arg)
{
    int           is_negative = (*buf == '-');
    unsigned long magnitude;

    if (!ucs_config_read_only_number(buf + is_negative, (unsigned long)INT_MAX + is_negative,
                                     &magnitude)) {
        return 0;
    }
    *(int *)dest = is_negative ? -(long long)magnitude : (long long)magnitude;
    return 1;
}

int ucs_config_sprintf_int(char *buf, size_t max, const void *src, const void *arg)
{
    return snprintf(buf, max, "%d", *(const int *)src);
}

int ucs_config_sscanf_uint(const char *buf, void *dest, const void *arg)
{
    unsigned long value = UINT_MAX;

    if (!ucs_config_is_word(buf, UCS_NUMERIC_INF_STR) &&
        !ucs_config_read_only_number(buf, UINT_MAX, &value)) {
        return 0;
    }
    *(unsigned *)dest = value;
    return 1;
}

int ucs_config_sprintf_uint(char *buf, size_t max, const void *src, const void *arg)
{
    unsigned value = *(const unsigned *)src;

    return (value == UINT_MAX) ? ucs_config_write_word(buf, max, UCS_NUMERIC_INF_STR)
                               : snprintf(buf, max, "%u", value);
}

int ucs_config_sscanf_ulong(const char *buf, void *dest, const void *arg)
{
    return ucs_config_read_only_number(buf, ULONG_MAX, dest);
}

int ucs_config_sprintf_ulong(char *buf, size_t max, const void *src, const void *arg)
{
    return snprintf(buf, max, "%lu", *(const unsigned long *)src);
}

static int ucs_config_read_inf_or_auto(const char *buf, unsigned long *value)
{
    if (ucs_config_is_word(buf, UCS_NUMERIC_INF_STR)) {
        *value = UCS_ULUNITS_INF;
    } else if (ucs_config_is_word(buf, UCS_VALUE_AUTO_STR)) {
        *value = UCS_ULUNITS_AUTO;
    } else {
        return 0;
    }
    return 1;
}

static int ucs_config_write_inf_or_auto(char *buf, size_t max, unsigned long value)
{
    return ((value == UCS_ULUNITS_INF) && ucs_config_write_word(buf, max, UCS_NUMERIC_INF_STR)) ||
           ((value == UCS_ULUNITS_AUTO) && ucs_config_write_word(buf, max, UCS_VALUE_AUTO_STR));
}

int ucs_config_sscanf_ulunits(const char *buf, void *dest, const void *arg)
{
    return ucs_config_read_inf_or_auto(buf, dest) || ucs_config_sscanf_ulong(buf, dest, arg);
}

int ucs_config_sprintf_ulunits(char *buf, size_t max, const void *src, const void *arg)
{
    return ucs_config_write_inf_or_auto(buf, max, *(const unsigned long *)src) ||
           ucs_config_sprintf_ulong(buf, max, src, arg);
}

int ucs_config_sscanf_memunits(const char *buf, void *dest, const void *arg)
{
    return ucs_str_to_memunits(buf, dest) == UCS_OK;
}

int ucs_config_sprintf_memunits(char *buf, size_t max, const void *src, const void *arg)
{
    ucs_memunits_to_str(*(const size_t *)src, buf, max);
    return 1;
}

int ucs_config_sscanf_range_spec(const char *buf, void *dest, const void *arg)
{
    unsigned long first = 0;
    const char   *rest  = ucs_config_read_number(buf, UINT_MAX, &first);
    unsigned long last  = first;

    if ((rest != NULL) && (*rest == '-')) {
        rest = ucs_config_read_number(rest + 1 + strspn(rest + 1, " "), UINT_MAX, &last);
    }
    if ((rest == NULL) || (*rest != '\0') || (first > last)) {
        return 0;
    }

    *(ucs_range_spec_t *)dest = (ucs_range_spec_t){first, last};
    return 1;
}

int ucs_config_sprintf_range_spec(char *buf, size_t max, const void *src, const void *arg)
{
    const ucs_range_spec_t *range = src;

    return (range->first == range->last) ? snprintf(buf, max, "%u", range->first)
                                         : snprintf(buf, max, "%u-%u", range->first, range->last);
}

/* Switches */

/* Stores `meaning` if buf is one of the words. */
static int ucs_config_read_synonym(const char *buf, const char **words, int meaning, int *dest)
{
    if (ucs_string_find_in_list(buf, words, 0) < 0) {
        return 0;
    }
    *dest = meaning;
    return 1;
}

int ucs_config_sscanf_bool(const char *buf, void *dest, const void *arg)
{
    static const char *yes[] = {"y", "yes", "on", "true", "1", NULL};
    static const char *no[]  = {"n", "no", "off", "false", "0", NULL};

    return ucs_config_read_synonym(buf, yes, 1, dest) || ucs_config_read_synonym(buf, no, 0, dest);
}

int ucs_config_sprintf_bool(char *buf, size_t max, const void *src, const void *arg)
{
    return ucs_config_write_word(buf, max, *(const int *)src ? "y" : "n");
}

int ucs_config_sscanf_ternary(const char *buf, void *dest, const void *arg)
{
    static const char *words[] = {"try", "maybe", NULL};

    return ucs_config_read_synonym(buf, words, UCS_TRY, dest) ||
           ucs_config_sscanf_bool(buf, dest, arg);
}

int ucs_config_sscanf_ternary_auto(const char *buf, void *dest, const void *arg)
{
    static const char *words[] = {UCS_VALUE_AUTO_STR, NULL};

    return ucs_config_read_synonym(buf, words, UCS_AUTO, dest) ||
           ucs_config_sscanf_ternary(buf, dest, arg);
}

int ucs_config_sprintf_ternary_auto(char *buf, size_t max, const void *src, const void *arg)
{
    static const char *names[] = {
        [UCS_NO] = "n", [UCS_YES] = "y", [UCS_TRY] = "try", [UCS_AUTO] = "auto", NULL};

    return ucs_config_sprintf_enum(buf, max, src, names);
}

int ucs_config_sscanf_on_off_auto(const char *buf, void *dest, const void *arg)
{
    static const char *words[] = {UCS_VALUE_AUTO_STR, "try", "maybe", NULL};

    return ucs_config_read_synonym(buf, words, UCS_CONFIG_AUTO, dest) ||
           ucs_config_sscanf_bool(buf, dest, arg);
}

int ucs_config_sprintf_on_off_auto(char *buf, size_t max, const void *src, const void *arg)
{
    static const char *names[] = {
        [UCS_CONFIG_OFF] = "off", [UCS_CONFIG_ON] = "on", [UCS_CONFIG_AUTO] = "auto", NULL};

    return ucs_config_sprintf_enum(buf, max, src, names);
}

/* Choices */

int ucs_config_sscanf_enum(const char *buf, void *dest, const void *arg)
{
    ssize_t index = ucs_string_find_in_list(buf, (const char **)arg, 0);

    if (index < 0) {
        return 0;
    }
    *(unsigned *)dest = index;
    return 1;
}

int ucs_config_sprintf_enum(char *buf, size_t max, const void *src, const void *arg)
{
    const char *const *names = arg;

    for (unsigned i = 0; names[i] != NULL; ++i) {
        if (i == *(const unsigned *)src) {
            return ucs_config_write_word(buf, max, names[i]);
        }
    }
    return ucs_config_sprintf_uint(buf, max, src, NULL);
}

void ucs_config_help_enum(char *buf, size_t max, const void *arg)
{
    const char *const *names = arg;
    UCS_STRING_BUFFER_FIXED(help, buf, max);

    for (unsigned i = 0; names[i] != NULL; ++i) {
        const char *separator = (i == 0) ? "" : (names[i + 1] == NULL) ? " or " : ", ";

        ucs_string_buffer_appendf(&help, "%s%s", separator, names[i]);
    }
}

/* Times */

static int ucs_config_read_nanoseconds(const char *buf, double *nanoseconds)
{
    locale_t    c_locale;
    const char *unit;
    double      count;
    char       *end;

    /* This also keeps out what else strtod reads: signs, "nan" and "inf". */
    if (!isdigit((unsigned char)buf[*buf == '.'])) {
        return 0;
    }

    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (c_locale == (locale_t)0) {
        return 0;
    }
    count = strtod_l(buf, &end, c_locale);
    freelocale(c_locale);

    unit = (*end == '\0') ? "s" : (end + strspn(end, " "));
    for (size_t i = 0; i < ucs_static_array_size(ucs_config_time_units); ++i) {
        if (ucs_config_is_word(unit, ucs_config_time_units[i].name)) {
            *nanoseconds = count * ucs_config_time_units[i].nanoseconds;
            return *nanoseconds < (double)INT64_MAX;
        }
    }
    return 0;
}

/* Uses the largest unit, from seconds down, that gives a whole number. */
static int ucs_config_write_nanoseconds(char *buf, size_t max, uint64_t nanoseconds)
{
    size_t i = 1;

    while (nanoseconds % ucs_config_time_units[i].nanoseconds != 0) {
        ++i;
    }
    return snprintf(buf, max, "%" PRIu64 "%s", nanoseconds / ucs_config_time_units[i].nanoseconds,
                    ucs_config_time_units[i].name);
}

int ucs_config_sscanf_time(const char *buf, void *dest, const void *arg)
{
    double nanoseconds;

    if (!ucs_config_read_nanoseconds(buf, &nanoseconds)) {
        return 0;
    }
    *(double *)dest = nanoseconds / 1e9;
    return 1;
}

int ucs_config_sprintf_time(char *buf, size_t max, const void *src, const void *arg)
{
    double seconds = *(const double *)src;

    return ucs_config_write_nanoseconds(buf, max, (uint64_t)(seconds * 1e9 + 0.5));
}

int ucs_config_sscanf_time_units(const char *buf, void *dest, const void *arg)
{
    double nanoseconds;

    if (ucs_config_read_inf_or_auto(buf, dest)) {
        return 1;
    }
    if (!ucs_config_read_nanoseconds(buf, &nanoseconds)) {
        return 0;
    }
    *(unsigned long *)dest = (unsigned long)(nanoseconds + 0.5);
    return 1;
}

int ucs_config_sprintf_time_units(char *buf, size_t max, const void *src, const void *arg)
{
    unsigned long nanoseconds = *(const unsigned long *)src;

    return ucs_config_write_inf_or_auto(buf, max, nanoseconds) ||
           ucs_config_write_nanoseconds(buf, max, nanoseconds);
}

/* The field types that are written as comma-separated lists, and the search of a list of names.
 * Nothing here keeps state. */
#include <ucs/config/table.h>

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

typedef UCS_CONFIG_ARRAY_FIELD(char, bytes) ucs_config_any_array_t;

UCS_CONFIG_DEFINE_ARRAY(string, sizeof(char *), UCS_CONFIG_TYPE_STRING)

/* Cuts the next item, trimmed and not empty, from a list. Returns NULL at its end. */
static const char *ucs_config_next_item(char **list)
{
    char *item;

    do {
        item = strsep(list, ",");
    } while ((item != NULL) && (*ucs_strtrim(item) == '\0'));
    return item;
}

/* Arrays */

static void *ucs_config_array_at(const ucs_config_any_array_t *array,
                                 const ucs_config_array_t *type, unsigned index)
{
    return array->bytes + index * type->elem_size;
}

int ucs_config_sscanf_array(const char *buf, void *dest, const void *arg)
{
    const ucs_config_array_t *type     = arg;
    ucs_config_any_array_t   *array    = dest;
    size_t                    capacity = 1;
    char                     *copy     = strdup(buf);
    char                     *list     = copy;
    const char               *item;
    int                       ok;

    for (const char *p = buf; *p != '\0'; ++p) {
        capacity += (*p == ',');
    }

    *array = (ucs_config_any_array_t){.bytes = calloc(capacity, type->elem_size)};
    ok     = (copy != NULL) && (array->bytes != NULL);
    while (ok && ((item = ucs_config_next_item(&list)) != NULL)) {
        ok = (type->parser.read(item, ucs_config_array_at(array, type, array->count),
                                type->parser.arg) == 1);
        array->count += ok;
    }

    if (!ok) {
        ucs_config_release_array(array, type);
    }
    free(copy);
    return ok;
}

int ucs_config_sprintf_array(char *buf, size_t max, const void *src, const void *arg)
{
    const ucs_config_array_t     *type                      = arg;
    const ucs_config_any_array_t *array                     = src;
    char                          item[UCS_CONFIG_TEXT_MAX] = "";
    UCS_STRING_BUFFER_FIXED(list, buf, max);

    for (unsigned i = 0; i < array->count; ++i) {
        type->parser.write(item, sizeof(item) - 1, ucs_config_array_at(array, type, i),
                           type->parser.arg);
        ucs_string_buffer_appendf(&list, "%s%s", (i > 0) ? "," : "", item);
    }
    return 1;
}

ucs_status_t ucs_config_clone_array(const void *src, void *dest, const void *arg)
{
    const ucs_config_array_t     *type = arg;
    const ucs_config_any_array_t *from = src;
    ucs_config_any_array_t       *to   = dest;

    /* One spare element, so that NULL means failure even for an empty array. */
    *to = (ucs_config_any_array_t){.bytes = calloc(from->count + 1, type->elem_size)};
    if (to->bytes == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (; to->count < from->count; ++to->count) {
        ucs_status_t status =
            type->parser.clone(ucs_config_array_at(from, type, to->count),
                               ucs_config_array_at(to, type, to->count), type->parser.arg);
        if (status != UCS_OK) {
            ucs_config_release_array(to, type);
            return status;
        }
    }
    return UCS_OK;
}

void ucs_config_release_array(void *ptr, const void *arg)
{
    const ucs_config_array_t *type  = arg;
    ucs_config_any_array_t   *array = ptr;

    for (unsigned i = 0; i < array->count; ++i) {
        type->parser.release(ucs_config_array_at(array, type, i), type->parser.arg);
    }
    free(array->bytes);
    *array = (ucs_config_any_array_t){0};
}

void ucs_config_help_array(char *buf, size_t max, const void *arg)
{
    const ucs_config_array_t *type                      = arg;
    char                      item[UCS_CONFIG_TEXT_MAX] = "";

    type->parser.help(item, sizeof(item) - 1, type->parser.arg);
    ucs_snprintf_safe(buf, max, "a comma-separated list of %s", item);
}

/* Allow lists */

int ucs_config_sscanf_allow_list(const char *buf, void *dest, const void *arg)
{
    ucs_config_allow_list_t *list       = dest;
    int                      is_negated = (*buf == '^');

    list->mode = is_negated ? UCS_CONFIG_ALLOW_LIST_NEGATE : UCS_CONFIG_ALLOW_LIST_ALLOW;
    if (!ucs_config_sscanf_array(buf + is_negated, &list->array, arg)) {
        return 0;
    }

    for (unsigned i = 0; i < list->array.count; ++i) {
        if (strcasecmp(list->array.names[i], UCS_CONFIG_PARSER_ALL) == 0) {
            int stands_alone = !is_negated && (list->array.count == 1);

            ucs_config_release_array(&list->array, arg);
            list->mode = UCS_CONFIG_ALLOW_LIST_ALLOW_ALL;
            return stands_alone;
        }
    }
    return 1;
}

int ucs_config_sprintf_allow_list(char *buf, size_t max, const void *src, const void *arg)
{
    const ucs_config_allow_list_t *list                       = src;
    char                           names[UCS_CONFIG_TEXT_MAX] = UCS_CONFIG_PARSER_ALL;

    if (list->mode != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) {
        ucs_config_sprintf_array(names, sizeof(names), &list->array, arg);
    }
    ucs_snprintf_safe(buf, max, "%s%s", (list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE) ? "^" : "",
                      names);
    return 1;
}

ucs_status_t ucs_config_clone_allow_list(const void *src, void *dest, const void *arg)
{
    const ucs_config_allow_list_t *from = src;
    ucs_config_allow_list_t       *to   = dest;

    to->mode = from->mode;
    return ucs_config_clone_array(&from->array, &to->array, arg);
}

void ucs_config_release_allow_list(void *ptr, const void *arg)
{
    ucs_config_release_array(&((ucs_config_allow_list_t *)ptr)->array, arg);
}

void ucs_config_help_allow_list(char *buf, size_t max, const void *arg)
{
    ucs_strncpy_safe(
        buf, "a comma-separated list of names, after ^ to exclude them; or all, by itself", max);
}

/* Bitmaps */

int ucs_config_sscanf_bitmap(const char *buf, void *dest, const void *arg)
{
    char       *copy = strdup(buf);
    char       *list = copy;
    int         ok   = (copy != NULL);
    uint64_t    bits = 0;
    const char *item;
    unsigned    index;

    while (ok && ((item = ucs_config_next_item(&list)) != NULL)) {
        ok = ucs_config_sscanf_enum(item, &index, arg) && (index < 64);
        bits |= ok ? UCS_BIT(index) : 0;
    }

    *(uint64_t *)dest = bits;
    free(copy);
    return ok;
}

int ucs_config_sprintf_bitmap(char *buf, size_t max, const void *src, const void *arg)
{
    const char *const *names = arg;
    UCS_STRING_BUFFER_FIXED(list, buf, max);

    for (unsigned i = 0; (i < 64) && (names[i] != NULL); ++i) {
        if (*(const uint64_t *)src & UCS_BIT(i)) {
            ucs_string_buffer_appendf(&list, "%s,", names[i]);
        }
    }
    ucs_string_buffer_rtrim(&list, ",");
    return 1;
}

void ucs_config_help_bitmap(char *buf, size_t max, const void *arg)
{
    const ucs_config_array_t type = {sizeof(unsigned), UCS_CONFIG_TYPE_ENUM(arg)};

    ucs_config_help_array(buf, max, &type);
}

/* Searching */

/* A range, as in "mlx5_[0-11]:1", is one of numbers, where a glob's would be one of characters. */
static int ucs_config_name_matches(const char *pattern, const char *str)
{
    size_t        stem = strcspn(pattern, "[");
    unsigned long first, last, number;
    int           length = 0;
    char         *rest;

    if ((sscanf(pattern + stem, "[%9lu-%9lu]%n", &first, &last, &length) != 2) || (length == 0) ||
        (strcspn(pattern, "*?") < stem)) {
        return fnmatch(pattern, str, FNM_CASEFOLD) == 0;
    }
    if ((strncasecmp(pattern, str, stem) != 0) || !isdigit((unsigned char)str[stem])) {
        return 0;
    }

    number = strtoul(str + stem, &rest, 10);
    return (first <= number) && (number <= last) &&
           (fnmatch(pattern + stem + length, rest, FNM_CASEFOLD) == 0);
}

int ucs_config_names_search(const ucs_config_names_array_t *config_names, const char *str)
{
    for (unsigned i = 0; i < config_names->count; ++i) {
        if (ucs_config_name_matches(config_names->names[i], str)) {
            return i;
        }
    }
    return -1;
}

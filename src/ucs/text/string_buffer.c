/* A string built piece by piece. Whenever it has any capacity, it is terminated. */
#include <ucs/datastruct/string_buffer.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void ucs_string_buffer_init(ucs_string_buffer_t *strb)
{
    *strb = (ucs_string_buffer_t)UCS_STRING_BUFFER_INITIALIZER;
}

void ucs_string_buffer_init_fixed(ucs_string_buffer_t *strb, char *buffer, size_t capacity)
{
    strb->buffer   = buffer;
    strb->capacity = capacity;
    strb->is_fixed = 1;
    ucs_string_buffer_reset(strb);
}

void ucs_string_buffer_cleanup(ucs_string_buffer_t *strb)
{
    if (!strb->is_fixed) {
        free(strb->buffer);
        ucs_string_buffer_init(strb);
    }
}

void ucs_string_buffer_reset(ucs_string_buffer_t *strb)
{
    strb->length = 0;
    if (strb->capacity > 0) {
        strb->buffer[0] = '\0';
    }
}

static void ucs_string_buffer_grow_for(ucs_string_buffer_t *strb, const char *fmt, va_list ap)
{
    int     saved_errno = errno; /* for "%m", which is formatted again afterwards */
    va_list copy;
    size_t  needed;
    char   *grown;
    int     length;

    va_copy(copy, ap);
    length = vsnprintf(NULL, 0, fmt, copy);
    va_end(copy);

    needed = strb->length + length + 1;
    if ((length > 0) && (needed > strb->capacity)) {
        grown = realloc(strb->buffer, needed * 2);
        if (grown != NULL) {
            strb->buffer   = grown;
            strb->capacity = needed * 2;
        }
    }
    errno = saved_errno;
}

void ucs_string_buffer_vappendf(ucs_string_buffer_t *strb, const char *fmt, va_list ap)
{
    size_t room;
    int    length;

    if (!strb->is_fixed) {
        ucs_string_buffer_grow_for(strb, fmt, ap);
    }

    room = (size_t)strb->capacity - strb->length;
    if (room == 0) {
        return;
    }

    length = vsnprintf(strb->buffer + strb->length, room, fmt, ap);
    if (length > 0) {
        strb->length += ((size_t)length < room) ? (size_t)length : (room - 1);
    }
    strb->buffer[strb->length] = '\0';
}

void ucs_string_buffer_appendf(ucs_string_buffer_t *strb, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    ucs_string_buffer_vappendf(strb, fmt, ap);
    va_end(ap);
}

void ucs_string_buffer_rtrim(ucs_string_buffer_t *strb, const char *charset)
{
    const char *trimmed = (charset != NULL) ? charset : " \t\n\v\f\r";

    while ((strb->length > 0) && (strchr(trimmed, strb->buffer[strb->length - 1]) != NULL)) {
        strb->buffer[--strb->length] = '\0';
    }
}

size_t ucs_string_buffer_length(const ucs_string_buffer_t *strb)
{
    return strb->length;
}

const char *ucs_string_buffer_cstr(const ucs_string_buffer_t *strb)
{
    return (strb->capacity > 0) ? strb->buffer : "";
}

void ucs_string_buffer_dump(const ucs_string_buffer_t *strb, const char *line_prefix, FILE *stream)
{
    const char *line = ucs_string_buffer_cstr(strb);

    while (*line != '\0') {
        const char *end = strchrnul(line, '\n');

        fprintf(stream, "%s%.*s\n", line_prefix, (int)(end - line), line);
        line = end + (*end == '\n');
    }
}

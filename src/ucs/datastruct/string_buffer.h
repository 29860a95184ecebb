/* A string built piece by piece, on the heap or in the caller's array. Text that finds no room is
 * dropped, so building a message cannot fail. One thread at a time uses a buffer. */
#ifndef UCS_STRING_BUFFER_H_
#define UCS_STRING_BUFFER_H_

#include <ucs/sys/compiler_def.h>

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

BEGIN_C_DECLS

typedef struct {
    char  *buffer;
    size_t length;
    size_t capacity : sizeof(size_t) * 8 - 1; /* includes the terminator */
    size_t is_fixed : 1;
} ucs_string_buffer_t;

/* An empty buffer that grows, and so needs a cleanup. */
#define UCS_STRING_BUFFER_INITIALIZER \
    {                                 \
        NULL, 0, 0, 0                 \
    }

/* These define a buffer of fixed capacity, which needs no cleanup. */
#define UCS_STRING_BUFFER_FIXED(_var, _buffer, _capacity) \
    ucs_string_buffer_t _var;                             \
    ucs_string_buffer_init_fixed(&_var, _buffer, _capacity)

#define UCS_STRING_BUFFER_ONSTACK(_var, _capacity) \
    char _var##_storage[_capacity];                \
    UCS_STRING_BUFFER_FIXED(_var, _var##_storage, _capacity)

void ucs_string_buffer_init(ucs_string_buffer_t *strb);
void ucs_string_buffer_init_fixed(ucs_string_buffer_t *strb, char *buffer, size_t capacity);
void ucs_string_buffer_cleanup(ucs_string_buffer_t *strb);

/* Empties the string and keeps its memory. */
void ucs_string_buffer_reset(ucs_string_buffer_t *strb);

void ucs_string_buffer_appendf(ucs_string_buffer_t *strb, const char *fmt, ...) UCS_F_PRINTF(2, 3);
void ucs_string_buffer_vappendf(ucs_string_buffer_t *strb, const char *fmt, va_list ap);

/* Removes trailing characters that are in charset, or white space if it is NULL. */
void ucs_string_buffer_rtrim(ucs_string_buffer_t *strb, const char *charset);

size_t ucs_string_buffer_length(const ucs_string_buffer_t *strb);

/* Never NULL; valid until the next change. */
const char *ucs_string_buffer_cstr(const ucs_string_buffer_t *strb);

/* Prints each line after line_prefix. */
void ucs_string_buffer_dump(const ucs_string_buffer_t *strb, const char *line_prefix, FILE *stream);

END_C_DECLS

#endif

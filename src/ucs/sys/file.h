/* Reads small files, and finds those that are installed with a library. Thread-safe. Inline because
 * the `weft` command does not link libucs. */
#ifndef UCS_SYS_FILE_H
#define UCS_SYS_FILE_H

#include <ucs/sys/string.h>

#include <dlfcn.h>
#include <stdio.h>

/* Reads a file's first line, with its newline, and returns buf. The line is empty if the file
 * cannot be read. */
static inline char *ucs_file_read_line(const char *path, char *buf, size_t max)
{
    FILE *file = fopen(path, "re");

    if ((file == NULL) || (fgets(buf, max, file) == NULL)) {
        buf[0] = '\0';
    }
    if (file != NULL) {
        fclose(file);
    }
    return buf;
}

/* Writes the path of `name` from the folder of the library that holds `symbol`, which stays right
 * wherever the installation is moved to. Returns buf, or NULL if that folder is unknown. */
static inline const char *ucs_file_by_library(const void *symbol, const char *name, char *buf,
                                              size_t max)
{
    Dl_info library;

    if ((dladdr(symbol, &library) == 0) || (library.dli_fname == NULL) ||
        (strchr(library.dli_fname, '/') == NULL)) {
        return NULL;
    }

    ucs_snprintf_safe(buf, max, "%.*s%s",
                      (int)(ucs_basename(library.dli_fname) - library.dli_fname), library.dli_fname,
                      name);
    return buf;
}

#endif

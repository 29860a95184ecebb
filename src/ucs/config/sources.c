/* Finds and reads the ucx.conf files. inih parses them; it is fed a line at a time, so that a fault
 * has a line number, and comments and indentation mean what they do in a shell script. Its run-time
 * options are left alone, since the program may use inih too. Nothing here keeps state. */
#include <ucs/config/sources.h>

#include <ucs/config/displaced.h>
#include <ucs/config/host.h>
#include <ucs/config/parser.h>
#include <ucs/config/trust.h>
#include <ucs/sys/file.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where a distribution's UCX has its settings. */
#define UCS_CONFIG_SITE_DIRECTORY "/etc/ucx"

enum {
    UCS_CONFIG_FILE_MAX = 1 << 20,
    UCS_CONFIG_HEAD_MAX = INI_MAX_LINE - 3 /* inih keeps room for CR, LF and NUL */
};

typedef struct {
    ucs_config_sources_t *sources;
    const char           *path;
    unsigned              line;
    char                 *text;           /* of that line */
    int                   is_other_hosts; /* a condition in the current section has failed */
} ucs_config_file_t;

static UCS_F_PRINTF(2, 3) void ucs_config_file_fail(ucs_config_file_t *file, const char *format,
                                                    ...)
{
    ucs_string_buffer_t *error = &file->sources->error;
    va_list              ap;

    if (ucs_string_buffer_length(error) > 0) {
        return;
    }

    ucs_string_buffer_appendf(error, "%s", file->path);
    if (file->line > 0) {
        ucs_string_buffer_appendf(error, ", line %u", file->line);
    }
    ucs_string_buffer_appendf(error, ": ");

    va_start(ap, format);
    ucs_string_buffer_vappendf(error, format, ap);
    va_end(ap);
}

static void ucs_config_file_add(ucs_config_file_t *file, const char *name, const char *value)
{
    char                  origin[PATH_MAX + 32];
    ucs_config_setting_t *setting;

    /* The three strings follow the structure, in one block. */
    ucs_snprintf_safe(origin, sizeof(origin), "set in %s, line %u", file->path, file->line);
    setting = malloc(sizeof(*setting) + strlen(name) + 1 + strlen(value) + 1 + strlen(origin) + 1);
    if (setting == NULL) {
        ucs_config_file_fail(file, "out of memory");
        return;
    }

    setting->is_ucxs = 0;
    setting->next    = file->sources->settings;
    setting->name    = (char *)(setting + 1);
    setting->value   = stpcpy(setting->name, name) + 1;
    setting->origin  = stpcpy(setting->value, value) + 1;
    strcpy(setting->origin, origin);
    for (char *p = setting->name; *p != '\0'; ++p) {
        *p = toupper((unsigned char)*p);
    }
    file->sources->settings = setting;
}

/* Removes the quotes round a value. Returns 0 if the first has no partner at the end. */
static int ucs_config_unquote(char *value)
{
    const char *partner;

    if ((*value != '"') && (*value != '\'')) {
        return 1;
    }

    partner = strchr(value + 1, *value);
    if ((partner == NULL) || (partner[1] != '\0')) {
        return 0;
    }

    memmove(value, value + 1, partner - value - 1);
    value[partner - value - 1] = '\0';
    return 1;
}

static int ucs_config_is_variable_name(const char *name)
{
    const char *p = name;

    while (isalnum((unsigned char)*p) || (*p == '_')) {
        ++p;
    }
    return (p != name) && (*p == '\0');
}

/* inih's handler. It always returns success, so that inih's own verdict is about syntax alone. The
 * value comes from the line itself, of which inih has seen only the head. */
static int ucs_config_file_on_pair(void *arg, const char *section, const char *name,
                                   const char *head)
{
    ucs_config_file_t *file      = arg;
    char              *separator = file->text + strcspn(file->text, "=:");
    char              *value     = ucs_strtrim(separator + (*separator != '\0'));
    char               property[UCS_CONFIG_HEAD_MAX + 1];

    if ((strncmp(name, "export", strlen("export")) == 0) &&
        isblank((unsigned char)name[strlen("export")])) {
        name += strlen("export");
        name += strspn(name, " \t");
    }

    if (!ucs_config_unquote(value)) {
        ucs_config_file_fail(file, "the quotes in %s=%.200s do not enclose the whole value", name,
                             value);
    } else if (ucs_config_host_property(name, property, sizeof(property))) {
        file->is_other_hosts |= (fnmatch(value, property, FNM_CASEFOLD) != 0);
    } else if (!ucs_config_is_variable_name(name)) {
        ucs_config_file_fail(
            file,
            "'%s' is not a variable's name, nor one of the conditions "
            "'CPU vendor', 'CPU model' and 'Product name'; expected UCX_NAME=value",
            name);
    } else if (!file->is_other_hosts) {
        ucs_config_file_add(file, name, value);
    }
    return 1;
}

/* A comment starts at a '#' or ';' that begins a word outside quotes. */
static void ucs_config_cut_comment(char *line)
{
    char quote = '\0';

    for (char *p = line; *p != '\0'; ++p) {
        int begins_word = (p == line) || isblank((unsigned char)p[-1]);

        if (quote != '\0') {
            quote = (*p == quote) ? '\0' : quote;
        } else if (((*p == '"') || (*p == '\'')) && (begins_word || (p[-1] == '='))) {
            quote = *p;
        } else if (((*p == '#') || (*p == ';')) && begins_word) {
            *p = '\0';
            return;
        }
    }
}

/* What a word processor or a web page leaves in pasted text, in UTF-8; or NULL. */
static const char *ucs_config_find_typography(const char *line)
{
    if (strstr(line, "\u00a0") != NULL) {
        return "a no-break space";
    }
    if ((strstr(line, "\u2018") != NULL) || (strstr(line, "\u201c") != NULL)) {
        return "a curly quote";
    }
    return NULL;
}

static void ucs_config_file_parse_line(ucs_config_file_t *file, char *line)
{
    static const char byte_order_mark[] = "\ufeff";
    const char       *typography;
    char              head[UCS_CONFIG_HEAD_MAX + 1];

    /* On any line, since files get joined. */
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0) {
        line += strlen(byte_order_mark);
    }

    ucs_config_cut_comment(line);
    file->text = ucs_strtrim(line);
    if (*line == '[') {
        file->is_other_hosts = 0;
    }

    typography = ucs_config_find_typography(line);
    if (typography != NULL) {
        ucs_config_file_fail(file, "'%.200s' contains %s; type it again in plain ASCII", line,
                             typography);
    } else if (ini_parse_string(ucs_strncpy_safe(head, line, sizeof(head)), ucs_config_file_on_pair,
                                file) != 0) {
        ucs_config_file_fail(
            file, "cannot read '%s'; expected UCX_NAME=value, [section] or # comment", head);
    }
}

/* The text is terminated, and gets cut up. Lines end in LF, CRLF or CR. */
static void ucs_config_file_parse(ucs_config_file_t *file, char *text, size_t size)
{
    if (strlen(text) < size) {
        ucs_config_file_fail(
            file, "the file has NUL bytes, so it is UTF-16, UTF-32 or not text; save it as UTF-8");
        return;
    }

    while (*text != '\0') {
        char *end  = text + strcspn(text, "\r\n");
        char *next = end + (*end != '\0') + ((end[0] == '\r') && (end[1] == '\n'));

        *end = '\0';
        ++file->line;
        ucs_config_file_parse_line(file, text);
        text = next;
    }
}

static const char ucs_config_irregular[] = "it is not a regular file";

/* Returns why the file cannot be read, or NULL once it has been. */
static const char *ucs_config_file_read(ucs_config_file_t *file, int fd)
{
    const char *obstacle = NULL;
    ssize_t     count    = 0;
    size_t      size     = 0;
    struct stat info;
    char       *text;

    if ((fstat(fd, &info) != 0) || !S_ISREG(info.st_mode)) {
        return ucs_config_irregular;
    }
    if (info.st_size > UCS_CONFIG_FILE_MAX) {
        ucs_config_file_fail(file, "the file is over the limit of %d bytes", UCS_CONFIG_FILE_MAX);
        return NULL;
    }

    text = calloc(info.st_size + 1, 1);
    while ((text != NULL) &&
           ((count = TEMP_FAILURE_RETRY(read(fd, text + size, info.st_size - size))) > 0)) {
        size += count;
    }
    if ((text == NULL) || (count < 0)) {
        obstacle = strerror(errno);
    } else {
        ucs_config_file_parse(file, text, size);
    }

    free(text);
    return obstacle;
}

/* Returns why the file is skipped, or NULL once it has been read. */
static const char *ucs_config_file_load(ucs_config_file_t *file, int is_shared)
{
    const char *obstacle = NULL;
    int         fd       = is_shared ? ucs_config_open_trusted(file->path, &obstacle)
                                     : open(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0) {
        return obstacle ?: strerror(errno);
    }

    obstacle = ucs_config_file_read(file, fd);
    close(fd);
    return obstacle;
}

/* `is_shared`: others may have put the file there. */
static void ucs_config_sources_load_directory(ucs_config_sources_t *sources, const char *directory,
                                              int is_shared)
{
    char              path[PATH_MAX];
    ucs_config_file_t file = {.sources = sources, .path = path};
    const char       *obstacle;
    struct stat       info;

    if ((directory == NULL) || (*directory == '\0')) {
        return;
    }

    ucs_snprintf_safe(path, sizeof(path), "%s/%s", directory, UCX_CONFIG_FILE_NAME);
    if (stat(path, &info) != 0) {
        return;
    }

    /* Not an error, since the user may have no way to mend another's file. A device is not opened.
     */
    obstacle =
        S_ISREG(info.st_mode) ? ucs_config_file_load(&file, is_shared) : ucs_config_irregular;
    if (obstacle != NULL) {
        ucs_string_buffer_appendf(&sources->skipped, "%s is ignored: %s\n", path, obstacle);
    }
}

static int ucs_config_is_open_to_all(const char *directory)
{
    struct stat info;

    return (directory != NULL) && (stat(directory, &info) == 0) && (info.st_mode & S_IWOTH);
}

static int ucs_config_is_same_directory(const char *directory, const char *other)
{
    struct stat first, second;

    return (directory != NULL) && (other != NULL) && (stat(directory, &first) == 0) &&
           (stat(other, &second) == 0) && (first.st_dev == second.st_dev) &&
           (first.st_ino == second.st_ino);
}

/* UCX only warns of a line that it cannot read, so a file of its own must not stop a program. The
 * good lines count. These files are read first, so any setting or fault is theirs. */
static void ucs_config_sources_load_ucx(ucs_config_sources_t *sources, const char *directory,
                                        const char *beside_library)
{
    if (ucs_config_is_same_directory(directory, UCS_SYSCONFDIR "/ucx") ||
        ucs_config_is_same_directory(directory, beside_library)) {
        return;
    }

    ucs_config_sources_load_directory(sources, directory, 0);
    for (ucs_config_setting_t *setting = sources->settings; setting != NULL;
         setting                       = setting->next) {
        setting->is_ucxs = 1;
    }
    if (ucs_string_buffer_length(&sources->error) > 0) {
        ucs_string_buffer_appendf(&sources->skipped, "%s; that is ignored\n",
                                  ucs_string_buffer_cstr(&sources->error));
        ucs_string_buffer_reset(&sources->error);
    }
}

ucs_status_t ucs_config_sources_load(ucs_config_sources_t *sources)
{
    static const char in_this_library;

    const char *home = getenv("HOME"), *named = getenv("UCX_CONFIG_DIR");
    char        buf[PATH_MAX];
    const char *beside_library =
        ucs_file_by_library(&in_this_library, "../etc/ucx", buf, sizeof(buf));
    const char *displaced = ucs_config_displaced_directory();

    /* A container's HOME may be /tmp. The folder that the user has named is trusted in any role. */
    int is_home_shared =
        ucs_config_is_open_to_all(home) && !ucs_config_is_same_directory(home, named);
    int is_cwd_shared = !ucs_config_is_same_directory(".", named) &&
                        (is_home_shared || !ucs_config_is_same_directory(".", home));

    *sources = (ucs_config_sources_t){0};
    ucs_config_sources_load_ucx(sources, UCS_CONFIG_SITE_DIRECTORY, beside_library);
    if (!ucs_config_is_same_directory(displaced, UCS_CONFIG_SITE_DIRECTORY)) {
        ucs_config_sources_load_ucx(sources, displaced, beside_library);
    }
    ucs_config_sources_load_directory(sources, UCS_SYSCONFDIR "/ucx", 0);
    ucs_config_sources_load_directory(sources, beside_library, 0);
    ucs_config_sources_load_directory(sources, home, is_home_shared);
    ucs_config_sources_load_directory(sources, named, 0);
    ucs_config_sources_load_directory(sources, (getcwd(buf, sizeof(buf)) != NULL) ? buf : ".",
                                      is_cwd_shared);

    return (ucs_string_buffer_length(&sources->error) == 0) ? UCS_OK : UCS_ERR_INVALID_PARAM;
}

void ucs_config_sources_cleanup(ucs_config_sources_t *sources)
{
    while (sources->settings != NULL) {
        ucs_config_setting_t *setting = sources->settings;

        sources->settings = setting->next;
        free(setting);
    }
    ucs_string_buffer_cleanup(&sources->skipped);
    ucs_string_buffer_cleanup(&sources->error);
}

const char *ucs_config_sources_get(const ucs_config_sources_t *sources, const char *name,
                                   const char **origin)
{
    const char *value = getenv(name);

    if (value != NULL) {
        *origin = UCS_CONFIG_ORIGIN_ENVIRONMENT;
        return value;
    }

    for (const ucs_config_setting_t *setting = sources->settings; setting != NULL;
         setting                             = setting->next) {
        if (strcasecmp(setting->name, name) == 0) {
            *origin = setting->origin;
            return setting->value;
        }
    }
    return NULL;
}

int ucs_config_sources_is_ucxs(const ucs_config_sources_t *sources, const char *value)
{
    for (const ucs_config_setting_t *setting = sources->settings; setting != NULL;
         setting                             = setting->next) {
        if (setting->value == value) {
            return setting->is_ucxs;
        }
    }
    return 0;
}

const char *ucs_config_base_prefix(const char *env_prefix)
{
    size_t      length    = strlen(env_prefix);
    const char *separator = (length > 0) ? memrchr(env_prefix, '_', length - 1) : NULL;

    return (separator != NULL) ? (separator + 1) : env_prefix;
}

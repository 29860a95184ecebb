/* Repeats the search that ld.so(8) would have made for UCX. That is done in the process itself, and
 * not by `weft run`, since a launcher may start the program on another host, and an MPI may bring
 * UCX in only by a plug-in's own run path. */
#include <ucs/config/displaced.h>

#include <ucs/sys/string.h>

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define UCS_DISPLACED_LIBRARY "/libucs.so.0"

/* The layout of glibc's cache of libraries. */
enum {
    UCS_DISPLACED_CACHE_ENTRIES = 48,
    UCS_DISPLACED_ENTRY_SIZE    = 24,
    UCS_DISPLACED_ENTRY_PATH    = 8
};

/* What a loaded file says of where its libraries are. */
typedef struct {
    char        origin[PATH_MAX]; /* its folder */
    const char *rpath, *runpath;  /* or NULL */
    int         needs_ucx;
} ucs_displaced_object_t;

typedef struct {
    ucs_displaced_object_t program, user; /* the latter is the first file that needs UCX */
    unsigned               num_objects;
    char                   own[PATH_MAX]; /* Weft's folder */
} ucs_displaced_search_t;

static char ucs_displaced_directory[PATH_MAX];

static int ucs_displaced_is_own(const ucs_displaced_search_t *search, const char *folder)
{
    struct stat own, other;

    return (stat(search->own, &own) == 0) && (stat(folder, &other) == 0) &&
           (own.st_dev == other.st_dev) && (own.st_ino == other.st_ino);
}

static const ElfW(Dyn) * ucs_displaced_dynamic(const struct dl_phdr_info *info)
{
    for (unsigned i = 0; i < info->dlpi_phnum; ++i) {
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            return (const ElfW(Dyn) *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
        }
    }
    return NULL;
}

static void ucs_displaced_read(const struct dl_phdr_info *info, ucs_displaced_object_t *object)
{
    static const char *libraries[] = {"libucp.so.0", "libuct.so.0", "libucs.so.0", NULL};
    const ElfW(Dyn) *dynamic       = ucs_displaced_dynamic(info), *item;
    const char *strings            = NULL;

    /* The loader relocates this address only where the section is writable. */
    for (item = dynamic; (item != NULL) && (item->d_tag != DT_NULL); ++item) {
        if (item->d_tag == DT_STRTAB) {
            strings = (const char *)(item->d_un.d_ptr +
                                     ((item->d_un.d_ptr < info->dlpi_addr) ? info->dlpi_addr : 0));
        }
    }

    object->rpath = object->runpath = NULL;
    object->needs_ucx               = 0;
    for (item = dynamic; (strings != NULL) && (item->d_tag != DT_NULL); ++item) {
        if (item->d_tag == DT_NEEDED) {
            object->needs_ucx |=
                (ucs_string_find_in_list(strings + item->d_un.d_val, libraries, 1) >= 0);
        } else if (item->d_tag == DT_RPATH) {
            object->rpath = strings + item->d_un.d_val;
        } else if (item->d_tag == DT_RUNPATH) {
            object->runpath = strings + item->d_un.d_val;
        }
    }
}

/* The program comes first, and has no name. */
static int ucs_displaced_visit(struct dl_phdr_info *info, size_t size, void *arg)
{
    ucs_displaced_search_t *search     = arg;
    ucs_displaced_object_t *object     = &search->user;
    int                     is_program = (search->num_objects++ == 0);

    ucs_displaced_read(info, object);
    if (!is_program) {
        ucs_strncpy_safe(object->origin, info->dlpi_name, sizeof(object->origin));
    } else if (realpath("/proc/self/exe", object->origin) == NULL) {
        object->origin[0] = '\0';
    }
    object->origin[ucs_basename(object->origin) - object->origin] = '\0';

    if (is_program) {
        search->program = *object;
    }
    return object->needs_ucx && (is_program || !ucs_displaced_is_own(search, object->origin));
}

/* Takes the folder if it has UCX, and returns whether it has. */
static int ucs_displaced_try(const ucs_displaced_search_t *search, const char *origin,
                             const char *folder, size_t length)
{
    char path[PATH_MAX];

    ucs_snprintf_safe(path, sizeof(path), "%s%.*s" UCS_DISPLACED_LIBRARY, origin, (int)length,
                      folder);
    if (access(path, F_OK) != 0) {
        return 0;
    }

    path[ucs_basename(path) - path] = '\0';
    if (ucs_displaced_is_own(search, path)) {
        return 0;
    }
    ucs_snprintf_safe(ucs_displaced_directory, sizeof(ucs_displaced_directory), "%s../etc/ucx",
                      path);
    return 1;
}

/* `list` has folders separated by colons, or is NULL. Each may start with the object's $ORIGIN. */
static int ucs_displaced_try_list(const ucs_displaced_search_t *search,
                                  const ucs_displaced_object_t *object, const char *list)
{
    for (const char *folder = list ?: ""; *folder != '\0'; folder += strspn(folder, ":")) {
        size_t length = strcspn(folder, ":"), skip = 0;

        if (strncmp(folder, "$ORIGIN", strlen("$ORIGIN")) == 0) {
            skip = strlen("$ORIGIN");
        } else if (strncmp(folder, "${ORIGIN}", strlen("${ORIGIN}")) == 0) {
            skip = strlen("${ORIGIN}");
        }
        if ((length > 0) && ucs_displaced_try(search, (skip > 0) ? object->origin : "",
                                              folder + skip, length - skip)) {
            return 1;
        }
        folder += length;
    }
    return 0;
}

/* The cache's entries are in the loader's order. Each has the offset of a whole path, counted from
 * the header, before which an older format's table may come. */
static void ucs_displaced_read_cache(const ucs_displaced_search_t *search, const char *file,
                                     size_t size)
{
    static const char magic[] = "glibc-ld.so.cache1.1";
    const char       *header  = memmem(file, size, magic, strlen(magic));
    uint32_t          count, offset;

    if ((header == NULL) || ((size -= header - file) < UCS_DISPLACED_CACHE_ENTRIES)) {
        return;
    }

    memcpy(&count, header + strlen(magic), sizeof(count));
    for (size_t at = UCS_DISPLACED_CACHE_ENTRIES;
         (count-- > 0) && (at + UCS_DISPLACED_ENTRY_SIZE <= size); at += UCS_DISPLACED_ENTRY_SIZE) {
        const char *path, *name;

        memcpy(&offset, header + at + UCS_DISPLACED_ENTRY_PATH, sizeof(offset));
        if ((offset >= size) || (memchr(header + offset, '\0', size - offset) == NULL)) {
            return;
        }

        path = header + offset;
        name = strrchr(path, '/');
        if ((name != NULL) && (strcmp(name, UCS_DISPLACED_LIBRARY) == 0) &&
            ucs_displaced_try(search, "", path, name - path)) {
            return;
        }
    }
}

static void ucs_displaced_try_cache(const ucs_displaced_search_t *search)
{
    int         fd    = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC);
    char       *cache = MAP_FAILED;
    struct stat info;

    if (fd < 0) {
        return;
    }
    if (fstat(fd, &info) == 0) {
        cache = mmap(NULL, info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    }
    close(fd);
    if (cache != MAP_FAILED) {
        ucs_displaced_read_cache(search, cache, info.st_size);
        munmap(cache, info.st_size);
    }
}

static void ucs_displaced_search(ucs_displaced_search_t *search)
{
    const ucs_displaced_object_t *program = &search->program;
    const ucs_displaced_object_t *user =
        dl_iterate_phdr(ucs_displaced_visit, search) ? &search->user : program;

    /* A run path overrules the older kind. */
    if ((user->runpath == NULL) &&
        (ucs_displaced_try_list(search, user, user->rpath) ||
         ((program->runpath == NULL) && ucs_displaced_try_list(search, program, program->rpath)))) {
        return;
    }
    if (!ucs_displaced_try_list(search, program, getenv("LD_LIBRARY_PATH")) &&
        !ucs_displaced_try_list(search, user, user->runpath)) {
        ucs_displaced_try_cache(search);
    }
}

static void ucs_displaced_find(void)
{
    const char             *preloads = secure_getenv("LD_PRELOAD") ?: "";
    const char             *own = strstr(preloads, UCS_DISPLACED_LIBRARY), *start = own;
    ucs_displaced_search_t *search = (own != NULL) ? calloc(1, sizeof(*search)) : NULL;

    if (search == NULL) {
        return;
    }

    while ((start > preloads) && (strchr(": ", start[-1]) == NULL)) {
        --start;
    }
    ucs_snprintf_safe(search->own, sizeof(search->own), "%.*s/", (int)(own - start), start);
    ucs_displaced_search(search);
    free(search);
}

const char *ucs_config_displaced_directory(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ucs_displaced_find);
    return ucs_displaced_directory;
}

/* Has Weft answer each fi_getinfo() that names no provider, and lets the others through.
 *
 * libfabric ranks a provider that it does not know last, and its one remedy, FI_PROVIDER, also
 * hides the other providers from a program that asks for one of them. So the choice is made here,
 * call by call. A program that finds fi_getinfo() with dlsym() passes this by; first.c is for
 * those. */
#include "run.h"

#include <fabric/base/flags.h>
#include <ucs/sys/usage.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef __typeof__(fi_getinfo) fab_getinfo_func_t;

/* The names under which Weft carries the data, best first. */
static const char *const fab_run_names[] = {"weft", "tcp", "tcp;ofi_rxm"};

static __thread int fab_run_depth;

int fab_run_is_choosing(void)
{
    return fab_run_depth > 0;
}

/* Whether a value of FI_PROVIDER leaves a core provider in reach. */
static int fab_run_choice_allows(const char *choice, const char *name)
{
    int    is_negated = (*choice == '^');
    size_t length     = strlen(name);

    for (const char *item = choice + is_negated; *item != '\0'; item += (*item == ',')) {
        if ((strcspn(item, is_negated ? "," : ",;") == length) &&
            (strncasecmp(item, name, length) == 0)) {
            return !is_negated;
        }
        item += strcspn(item, ",");
    }
    return is_negated;
}

void fab_run_explain_choice(void)
{
    static int  has_explained;
    const char *choice = fab_run_users_choice();

    if ((choice == NULL) || fab_run_choice_allows(choice, "weft") ||
        (getenv(UCS_USAGE_VARIABLE) == NULL) || ucs_usage_is_later_rank() ||
        __atomic_exchange_n(&has_explained, 1, __ATOMIC_RELAXED)) {
        return;
    }

    dprintf(STDERR_FILENO, "weft run: FI_PROVIDER=%s %s; unset it for Weft's own provider\n",
            choice,
            fab_run_choice_allows(choice, "tcp") ? "selects Weft's stand-in for tcp"
                                                 : "lets libfabric pass Weft over");
}

/* The symbol as the code at `caller` would have found it. A plug-in may have loaded libfabric for
 * itself alone, and then only a search from that plug-in finds it. */
static void *fab_run_find(const char *name, const char *version, const void *caller)
{
    void   *symbol = dlvsym(RTLD_NEXT, name, version), *library;
    Dl_info info   = {.dli_fname = ""};

    dladdr(caller, &info);

    /* After a tail call, the caller is not the library that named the symbol. */
    for (int i = 0; (i < 2) && (symbol == NULL); ++i) {
        library = dlopen((i == 0) ? info.dli_fname : "libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
        if ((library != NULL) && (dlvsym(library, "fi_version", "FABRIC_1.0") != NULL)) {
            symbol = dlvsym(library, name, version);
        }
        if (library != NULL) {
            dlclose(library);
        }
    }
    return symbol;
}

/* libfabric looks in its own folder only while FI_PROVIDER_PATH is not set. If `weft run` has set
 * it, that folder is put back, now that it is known which libfabric the program has. */
static void fab_run_restore_path(const void *in_libfabric)
{
    const char *path = getenv("FI_PROVIDER_PATH"), *slash;
    char        both[2 * PATH_MAX];
    Dl_info     self, library;
    int         length;

    if ((path == NULL) || !dladdr(fab_run_names, &self) || !dladdr(in_libfabric, &library) ||
        ((slash = strrchr(library.dli_fname, '/')) == NULL) ||
        (strncmp(self.dli_fname, path, strlen(path)) != 0) ||
        (strrchr(self.dli_fname, '/') != self.dli_fname + strlen(path))) {
        return;
    }

    length = snprintf(both, sizeof(both), "%s:%.*s/libfabric", path,
                      (int)(slash - library.dli_fname), library.dli_fname);
    if (((size_t)length < sizeof(both)) && (access(both + strlen(path) + 1, X_OK) == 0)) {
        setenv("FI_PROVIDER_PATH", both, 1);
    }
}

/* Moves Weft's entries from a list to the result, in the order of fab_run_names. Returns the link
 * at which the result ends. */
static struct fi_info **fab_run_take_own(struct fi_info **list, struct fi_info **tail)
{
    for (size_t i = 0; i < ucs_static_array_size(fab_run_names); ++i) {
        for (struct fi_info **link = list, *info; (info = *link) != NULL;) {
            if (strcmp(info->fabric_attr->prov_name, fab_run_names[i]) == 0) {
                *link = info->next;
                *tail = info;
                tail  = &info->next;
            } else {
                link = &info->next;
            }
        }
    }
    *tail = NULL;
    return tail;
}

static int fab_run_getinfo(const char *abi, const void *caller, uint32_t version, const char *node,
                           const char *service, uint64_t flags, const struct fi_info *hints,
                           struct fi_info **info_p)
{
    fab_getinfo_func_t *getinfo        = fab_run_find("fi_getinfo", abi, caller);
    void (*freeinfo)(struct fi_info *) = fab_run_find("fi_freeinfo", abi, caller);
    struct fi_info *others, **tail;
    int             result;

    if ((getinfo == NULL) || (freeinfo == NULL)) {
        return -FI_ENOSYS;
    }

    fab_run_restore_path(getinfo);
    fab_run_explain_choice();
    ++fab_run_depth;
    result = getinfo(version, node, service, flags, hints, info_p);
    --fab_run_depth;
    if ((result != 0) || (flags & (FAB_FLAGS_INTERNAL | FI_PROV_ATTR_ONLY)) ||
        !fab_stand_in_is_loaded()) {
        return result;
    }

    others = *info_p;
    tail   = fab_run_take_own(&others, info_p);
    if ((fab_run_users_choice() != NULL) || fab_run_names_provider(hints)) {
        *tail = others;
        return 0;
    }

    /* Even if Weft has nothing: an MPI asks for what it would like, and then for what it needs. */
    freeinfo(others);
    return (*info_p != NULL) ? 0 : -FI_ENODATA;
}

/* libfabric has an fi_getinfo() for each layout of its structures, and each call must reach the one
 * that it was linked with. The later versions do not exist yet. Keep config/run.map in step. */
#define FAB_RUN_GETINFO(_minor)                                                                 \
    fab_getinfo_func_t fab_run_getinfo_##_minor;                                                \
    int fab_run_getinfo_##_minor(uint32_t version, const char *node, const char *service,       \
                                 uint64_t flags, const struct fi_info *hints,                   \
                                 struct fi_info **info_p)                                       \
    {                                                                                           \
        return fab_run_getinfo("FABRIC_1." #_minor, __builtin_return_address(0), version, node, \
                               service, flags, hints, info_p);                                  \
    }                                                                                           \
    __asm__(".symver fab_run_getinfo_" #_minor ", fi_getinfo@FABRIC_1." #_minor)

FAB_RUN_GETINFO(0);
FAB_RUN_GETINFO(1);
FAB_RUN_GETINFO(2);
FAB_RUN_GETINFO(3);
FAB_RUN_GETINFO(7);
FAB_RUN_GETINFO(8);
FAB_RUN_GETINFO(9);
FAB_RUN_GETINFO(10);
FAB_RUN_GETINFO(11);
FAB_RUN_GETINFO(12);
FAB_RUN_GETINFO(13);
FAB_RUN_GETINFO(14);

/* Finds and loads the add-ons. This runs once, while other threads wait for the list of components.
 * Whatever is wrong with one add-on is recorded, and the loader goes on to the next. Nothing is
 * ever unloaded, as the service thread may be running it. */
#include "note.h"

#include <ucs/debug/log.h>
#include <ucs/sys/error.h>
#include <ucs/sys/file.h>

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

static const uct_addon_t  *uct_addon_first;
static const uct_addon_t **uct_addon_end = &uct_addon_first;

static UCS_F_PRINTF(4, 5) void uct_addon_record(const char *path, const uct_component_t *component,
                                                uct_addon_state_t state, const char *format, ...)
{
    struct {
        uct_addon_t super;
        char        reason[512];
        char        path[];
    } *entry = calloc(1, sizeof(*entry) + strlen(path) + 1);
    va_list args;

    if (entry == NULL) {
        return;
    }

    va_start(args, format);
    vsnprintf(entry->reason, sizeof(entry->reason), format, args);
    va_end(args);
    memcpy(entry->path, path, strlen(path));
    entry->super = (uct_addon_t){.path   = entry->path,
                                 .name   = ucs_basename(entry->path),
                                 .state  = state,
                                 .reason = entry->reason};
    if (component != NULL) {
        entry->super.name      = component->name;
        entry->super.component = component;
    }
    *uct_addon_end = &entry->super;
    uct_addon_end  = &entry->super.next;

    if (state == UCT_ADDON_BROKEN) {
        ucs_warn("skipping the add-on %s: %s", path, entry->reason);
    } else {
        ucs_debug("add-on %s in %s: %s", entry->super.name, path,
                  (state == UCT_ADDON_LOADED) ? "loaded" : entry->reason);
    }
}

/* A connection manager needs no device of its own. */
static ucs_status_t uct_addon_probe(const uct_component_t *component)
{
    uct_tl_resource_desc_t *devices;
    unsigned                count;
    ucs_status_t            status = component->query_devices(component, &devices, &count);

    if (status != UCS_OK) {
        return status;
    }

    free(devices);
    if (count == 0) {
        return (component->cm_class != NULL) ? UCS_OK : UCS_ERR_NO_DEVICE;
    }
    return (component->iface_new != NULL) ? UCS_OK : UCS_ERR_NOT_IMPLEMENTED;
}

/* An add-on may leave out its settings and its devices. It then has one, named "memory". */
static void uct_addon_complete(uct_component_t *component)
{
    static ucs_config_field_t             no_fields[] = {{0}};
    static ucs_config_global_list_entry_t no_settings = {.name = "", .table = no_fields, .size = 1};

    if (component->iface_config == NULL) {
        component->iface_config = &no_settings;
    }
    if (component->query_devices == NULL) {
        component->query_devices = uct_component_query_memory;
    }
}

static void uct_addon_admit(const char *path, uct_component_t *component)
{
    const char  *fault;
    ucs_status_t status;

    uct_addon_complete(component);
    fault = (component->dev_type == UCT_DEVICE_TYPE_SELF)
                ? "an add-on cannot be of UCT_DEVICE_TYPE_SELF"
                : uct_component_check(component);
    if (fault != NULL) {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN, "transport '%s': %s",
                         (component->name != NULL) ? component->name : "", fault);
        return;
    }

    status = uct_addon_probe(component);
    if (status == UCS_OK) {
        component->is_addon = 1;
        uct_components_add(component);
        uct_addon_record(path, component, UCT_ADDON_LOADED, "%s", "");
    } else if (status == UCS_ERR_NO_DEVICE) {
        uct_addon_record(path, component, UCT_ADDON_NO_DEVICE, "it finds no device");
    } else if (component->iface_new == NULL) {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN, "its component has no iface_new");
    } else {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN, "it cannot list its devices: %s",
                         ucs_status_string(status));
    }
}

static int uct_addon_has_what_it_needs(const char *pattern)
{
    glob_t matches;
    int    is_found;

    if (*pattern == '\0') {
        return 1;
    }

    is_found = (glob(pattern, GLOB_NOSORT, NULL, &matches) == 0);
    globfree(&matches);
    return is_found;
}

static int uct_addon_is_worth_loading(const char *path)
{
    uct_addon_note_t note;
    const char      *fault = uct_addon_read_note(path, &note);

    if (fault != NULL) {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN, "%s", fault);
    } else if (note.version != UCT_ADDON_VERSION) {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN,
                         "it was built for version %u of the transport interface, not %u; build "
                         "it again with this Weft's headers",
                         note.version, UCT_ADDON_VERSION);
    } else if (note.layout != UCT_ADDON_LAYOUT) {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN,
                         "it was built with the headers of another Weft; build it again");
    } else if (!uct_addon_has_what_it_needs(note.needs)) {
        uct_addon_record(path, NULL, UCT_ADDON_NO_DEVICE, "no device matches %s", note.needs);
    } else {
        return 1;
    }
    return 0;
}

static void uct_addon_load(const char *path)
{
    uct_component_t **components;
    void             *handle;

    if (!uct_addon_is_worth_loading(path)) {
        return;
    }

    /* With lazy binding, a missing symbol would end the process at its first use. */
    handle     = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    components = (handle != NULL) ? dlsym(handle, "uct_addon_components") : NULL;
    if (components == NULL) {
        uct_addon_record(path, NULL, UCT_ADDON_BROKEN, "%s", dlerror());
        return;
    }

    for (; *components != NULL; ++components) {
        /* A folder may be named twice. */
        if (!(*components)->is_addon) {
            uct_addon_admit(path, *components);
        }
    }
}

static int uct_addon_is_candidate(const struct dirent *entry)
{
    return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

/* Unlike alphasort(), the same in every locale. */
static int uct_addon_compare(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void uct_addon_load_folder(const char *folder)
{
    struct dirent **entries;
    char            path[PATH_MAX + NAME_MAX];
    int             count = scandir(folder, &entries, uct_addon_is_candidate, uct_addon_compare);

    if (count < 0) {
        uct_addon_record(
            folder, NULL, UCT_ADDON_BROKEN, "cannot read the folder: %s%s", ucs_sys_strerror(errno),
            (errno == EACCES) ? "" : "; UCX_PLUGIN_PATH lists folders, between colons");
        return;
    }

    for (int i = 0; i < count; ++i) {
        ucs_snprintf_safe(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        uct_addon_load(path);
        free(entries[i]);
    }
    free(entries);
}

/* The variable is not read from ucx.conf, or a file in the working directory could run code. */
static void uct_addon_load_users(void)
{
    const char *list = secure_getenv("UCX_PLUGIN_PATH");
    char       *copy = (list != NULL) ? strdup(list) : NULL, *rest = copy, *folder;

    while ((folder = strsep(&rest, ":")) != NULL) {
        if (*folder != '\0') {
            uct_addon_load_folder(folder);
        }
    }
    free(copy);
}

static void uct_addon_load_installed(void)
{
    char folder[PATH_MAX], tidy[PATH_MAX];

    if ((ucs_file_by_library(&uct_addon_first, "weft", folder, sizeof(folder)) != NULL) &&
        (realpath(folder, tidy) != NULL)) {
        uct_addon_load_folder(tidy);
    }
}

/* The user's add-ons come first, so that they can replace installed add-ons of the same name. */
void uct_components_extend(void)
{
    uct_addon_load_users();
    uct_addon_load_installed();
}

const uct_addon_t *uct_addons(void)
{
    uct_components();
    return uct_addon_first;
}

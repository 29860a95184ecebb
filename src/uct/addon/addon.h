/* An add-on is a shared object with more components. The library loads those in the folders of
 * UCX_PLUGIN_PATH and in weft/ beside itself, once, when the components are first listed. */
#ifndef UCT_ADDON_H
#define UCT_ADDON_H

#include <uct/cm/cm.h>
#include <uct/components.h>
#include "simple_transport.h"

#include <elf.h>

BEGIN_C_DECLS

/* Raised by any change to the installed transport headers that a built add-on would notice. */
#define UCT_ADDON_VERSION 2

/* Catches most changes for which the version should have been raised, as between releases. */
#define UCT_ADDON_LAYOUT                                                                        \
    ((uint32_t)(sizeof(uct_component_t) + 3 * sizeof(uct_link_t) + 7 * sizeof(uct_link_ops_t) + \
                17 * sizeof(uct_link_handlers_t) + 37 * sizeof(uct_link_iface_t) +              \
                79 * sizeof(uct_link_iface_ops_t) + 163 * sizeof(uct_path_t) +                  \
                331 * sizeof(uct_cm_class_t) + 673 * sizeof(uct_cm_ep_t) +                      \
                1361 * sizeof(ucs_config_field_t) + 2729 * sizeof(uct_simple_transport_t) +     \
                5471 * sizeof(uct_one_sided_ops_t) + 10949 * sizeof(uct_registration_t)))

#define UCT_ADDON_NOTE_OWNER "Weft"

/* An ELF note, so that the loader can read it without running or resolving anything. The members
 * up to `version` keep their places in every version. */
typedef struct {
    Elf32_Nhdr head;
    char       owner[8];
    uint32_t   version;
    uint32_t   layout;
    char       needs[120];
} uct_addon_note_t;

/* Makes a shared object an add-on, with the components that the further arguments point to.
 * `_needs` is "" or a glob(7) pattern for its device files: where nothing matches, neither the
 * add-on nor the libraries that it depends on are loaded. */
#define UCT_ADDON(_needs, ...)                                               \
    __attribute__((section(".note.weft"), aligned(4),                        \
                   used)) static const uct_addon_note_t uct_addon_note = {   \
        {sizeof(UCT_ADDON_NOTE_OWNER),                                       \
         sizeof(uct_addon_note_t) - offsetof(uct_addon_note_t, version), 1}, \
        UCT_ADDON_NOTE_OWNER,                                                \
        UCT_ADDON_VERSION,                                                   \
        UCT_ADDON_LAYOUT,                                                    \
        _needs};                                                             \
    __attribute__((visibility("default")))                                   \
    uct_component_t *uct_addon_components[] = {__VA_ARGS__, NULL}

typedef enum {
    UCT_ADDON_LOADED,
    UCT_ADDON_NO_DEVICE, /* nothing is wrong with it, but it is of no use on this host */
    UCT_ADDON_BROKEN
} uct_addon_state_t;

/* What became of one component, or of a file or folder that gave none. */
typedef struct uct_addon {
    const struct uct_addon *next;
    const char             *path;
    const char             *name;      /* the component's, or else the file's */
    const uct_component_t  *component; /* NULL if it is broken, or its file was not loaded */
    uct_addon_state_t       state;
    const char             *reason; /* why it was skipped, with the remedy; or "" */
} uct_addon_t;

/* All that the loader came across, in order, or NULL. The list never changes. Only the shared
 * library has this: a program with a private copy of the engine loads no add-ons. */
const uct_addon_t *uct_addons(void);

END_C_DECLS

#endif

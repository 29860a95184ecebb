/* A component is a transport as the layers above find it: its names, devices and settings, and the
 * constructors of its interface and of its optional memory and connection services. */
#ifndef UCT_COMPONENT_H
#define UCT_COMPONENT_H

#include <uct/api/uct.h>
#include <ucs/config/bounded_types.h>

BEGIN_C_DECLS

typedef struct uct_link_iface      uct_link_iface_t;
typedef struct uct_link_iface_args uct_link_iface_args_t;
typedef struct uct_cm_class        uct_cm_class_t;
typedef struct uct_reg_ops         uct_reg_ops_t;

enum {
    UCT_SEGMENT_KEY_SIZE = 32,
    UCT_COMPONENTS_MAX   = 16,
    UCT_WIRE_ID_NAMED    = 254 /* shared by add-ons, whose addresses spell out their names */
};

/* Memory that processes on one host can all map. */
typedef struct uct_segment {
    void  *address;
    size_t length;
    void  *handle; /* the transport's, in a mapping of a peer's segment */
} uct_segment_t;

/* All of these may be called from any thread. `config` is the component's interface config. */
typedef struct {
    /* Zeroed memory, at `fixed` (replacing what is there) unless that is NULL. */
    ucs_status_t (*alloc)(const void *config, void *fixed, size_t length,
                          uct_segment_t **segment_p);
    void (*free)(uct_segment_t *segment);
    void (*pack)(const uct_segment_t *segment, uint8_t key[UCT_SEGMENT_KEY_SIZE]);

    /* Maps a peer's segment. It needs no call from that peer, and waits a bounded time.
     * UCS_ERR_UNREACHABLE: the segment is elsewhere or gone, or its owner does not answer. */
    ucs_status_t (*attach)(const void *config, const uint8_t key[UCT_SEGMENT_KEY_SIZE],
                           uct_segment_t *mapping);
    void (*detach)(const uct_segment_t *mapping);
} uct_segment_ops_t;

typedef struct uct_component {
    const char       *name;    /* also that of its memory domain and of its transport */
    uint8_t           wire_id; /* stands for the name on the wire; an add-on leaves it out */
    uct_device_type_t dev_type;

    /* Words of UCX_TLS, in lists that end with NULL, or NULL for none. */
    const char *const *aliases;      /* select and exclude it, as its name does */
    const char *const *substitutes;  /* UCX transports that it stands in for: these only select */
    const char        *twin;         /* a substitute that any host has; or NULL. To exclude the
                                        component by its name takes this word too */
    const char *const *direct_names; /* allow and forbid its direct copy */

    /* The caller frees the array. */
    ucs_status_t (*query_devices)(const struct uct_component *component,
                                  uct_tl_resource_desc_t **devices_p, unsigned *count_p);

    ucs_config_global_list_entry_t *iface_config;
    ucs_status_t (*iface_new)(const uct_link_iface_args_t *args, uct_link_iface_t **iface_p);

    const uct_segment_ops_t *segment_ops; /* or NULL */
    const uct_reg_ops_t     *reg_ops;     /* or NULL; see registration.h */
    const uct_cm_class_t    *cm_class;    /* or NULL */

    /* Optional. The ports to which it keeps, in its interface config. */
    const ucs_range_spec_t *(*port_range)(const void *config);

    int is_addon; /* set by the loader: if it fails to open, the others carry on */
} uct_component_t;

void uct_component_describe(const uct_component_t *component, const char *dev_name,
                            uct_tl_resource_desc_t *device);

/* A query_devices for a transport whose only device is "memory". */
ucs_status_t uct_component_query_memory(const uct_component_t   *component,
                                        uct_tl_resource_desc_t **devices_p, unsigned *count_p);

END_C_DECLS

#endif

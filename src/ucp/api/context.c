/* UCP's calls for the library, its settings and contexts. */
#include "request.h"

#include <ucs/debug/log.h>
#include <ucs/sys/usage.h>

#include <stdlib.h>

void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number)
{
    *major_version  = UCP_API_MAJOR;
    *minor_version  = UCP_API_MINOR;
    *release_number = 0;
}

const char *ucp_get_version_string(void)
{
    return UCS_PP_MAKE_STRING(UCP_API_MAJOR) "." UCS_PP_MAKE_STRING(UCP_API_MINOR) ".0";
}

ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr)
{
    if (attr->field_mask & UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL) {
        attr->max_thread_level = UCS_THREAD_MODE_MULTI;
    }
    return UCS_OK;
}

ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p)
{
    ucp_config_t *config = malloc(sizeof(*config));
    ucs_status_t  status =
        (config != NULL) ? ucp_config_load(config, env_prefix) : UCS_ERR_NO_MEMORY;

    if (status != UCS_OK) {
        free(config);
        return status;
    }

    *config_p = config;
    return UCS_OK;
}

void ucp_config_release(ucp_config_t *config)
{
    ucp_config_cleanup(config);
    free(config);
}

ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value)
{
    return ucp_config_set(config, name, value);
}

void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags)
{
    ucp_config_write(config, stream, title, print_flags);
}

static void ucp_api_context_configure(ucp_api_context_t *context, const ucp_params_t *params)
{
    const char *name = UCP_FIELD(params, UCP_PARAM_FIELD_NAME, name, NULL);

    context->features     = UCP_FIELD(params, UCP_PARAM_FIELD_FEATURES, features, 0);
    context->request_size = UCP_FIELD(params, UCP_PARAM_FIELD_REQUEST_SIZE, request_size, 0);
    context->request_init = UCP_FIELD(params, UCP_PARAM_FIELD_REQUEST_INIT, request_init, NULL);
    context->request_cleanup =
        UCP_FIELD(params, UCP_PARAM_FIELD_REQUEST_CLEANUP, request_cleanup, NULL);
    context->is_shared = UCP_FIELD(params, UCP_PARAM_FIELD_MT_WORKERS_SHARED, mt_workers_shared, 0);
    context->local_processes =
        UCP_FIELD(params, UCP_PARAM_FIELD_ESTIMATED_NUM_PPN, estimated_num_ppn, 0);

    if (name != NULL) {
        ucs_strncpy_safe(context->name, name, sizeof(context->name));
    } else {
        ucs_snprintf_safe(context->name, sizeof(context->name), "%p", (void *)context);
    }
}

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p)
{
    ucp_api_context_t *context;
    ucs_status_t       status;

    ucs_usage_note();
    if (UCP_FIELD(params, UCP_PARAM_FIELD_FEATURES, features, 0) == 0) {
        ucs_warn(
            "ucp_init: no feature is asked for; set `features` to those that the program uses");
    }
    if ((api_major_version != UCP_API_MAJOR) || (api_minor_version > UCP_API_MINOR)) {
        ucs_diag("the program was built for UCX %u.%u, and Weft has the API of %s",
                 api_major_version, api_minor_version, ucp_get_version_string());
    }

    context = calloc(1, sizeof(*context));
    status  = (context != NULL) ? ucp_context_init(&context->super, config) : UCS_ERR_NO_MEMORY;
    if (status != UCS_OK) {
        free(context);
        return status;
    }

    ucp_api_context_configure(context, params);
    *context_p = &context->super;
    return UCS_OK;
}

void ucp_cleanup(ucp_context_h context_p)
{
    /* In a forked child, the parent's context can only be forgotten. */
    if (context_p->fork_generation == ucs_fork_generation()) {
        ucp_context_cleanup(context_p);
        free(ucp_api_context(context_p));
    }
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    const ucp_api_context_t *context = ucp_api_context(context_p);

    if (attr->field_mask & UCP_ATTR_FIELD_REQUEST_SIZE) {
        attr->request_size = UCP_REQUEST_SIZE;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = context->is_shared ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) {
        attr->memory_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    }
    if (attr->field_mask & UCP_ATTR_FIELD_NAME) {
        ucs_strncpy_safe(attr->name, context->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE) {
        attr->device_counter_size = 0;
    }
    return UCS_OK;
}

/* Open MPI parses the lines of resources. */
void ucp_context_print_info(const ucp_context_h context, FILE *stream)
{
    fprintf(stream, "#\n# UCP context of %s\n#\n", PACKAGE_STRING);
    for (unsigned i = 0; i < context->resources.count; ++i) {
        const ucp_resource_t *resource = &context->resources.list[i];

        fprintf(stream, "#      resource %-2u :  md %-2u dev %-2u flags -- %s/%s\n", i,
                (unsigned)(resource->transport - context->resources.config.transports), i,
                resource->device.tl_name, resource->device.dev_name);
    }
    fprintf(stream, "#\n");
}

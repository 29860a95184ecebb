/* Finds the user's settings that no table knows, and tells a slip from a setting of UCX's that
 * Weft has no use for. Any thread may call these functions. */
#include <ucs/config/unused.h>

#include <ucs/config/global_config.h>
#include <ucs/config/sources.h>
#include <ucs/config/table.h>
#include <ucs/debug/log.h>

#include <ctype.h>
#include <fnmatch.h>
#include <sys/param.h>
#include <unistd.h>

typedef struct {
    const char                                  *env_prefix;
    const ucs_config_global_list_entry_t *const *tables;
    ucs_string_buffer_t *ignored; /* the variables that only UCX has a use for */
} ucs_config_audit_t;

/* The search for the known name that is nearest to a given one. */
typedef struct {
    const char *name;
    char        nearest[UCS_CONFIG_NAME_MAX];
    size_t      distance;
    int         is_exact;
} ucs_config_guess_t;

/* These say where settings and code are found, so no file can set them. */
static const char *ucs_config_environment_only[] = {"UCX_CONFIG_DIR", "UCX_PLUGIN_PATH", NULL};

/* UCX's variables, as patterns for fnmatch(3) with FNM_EXTMATCH. */
static const char *const ucs_config_ucx_names[] = {
    /* Transports and devices */
    "@(IB|RC|DC|UD|SRD|GGA|MLX5|RDMA_CM|UGNI)_*",
    "@(CUDA|GDR_COPY|ROCM|ZE|GAUDI)_*",
    "@(MM|SM|POSIX|SYSV|XPMEM|KNEM|CMA|SCOPY|SELF|SOCKCM)_*",
    "@(ACC|SHM)_DEVICES",
    "?(TCP_)@(ALLOC|FAILURE|MAX_BCOPY|MAX_SHORT|MAX_NUM_EPS)",
    "?(TCP_)CM_@(FAILURE|PRIV_DATA_LEN|RCVBUF|REUSEADDR|SNDBUF|SYN_CNT|USER_TIMEOUT)",
    "TCP_@(BRIDGE_ENABLE|CONN_NB|EP_BIND_SRC_ADDR|NODELAY|PREFER_DEFAULT|PUT_ENABLE|SENDV_THRESH)",
    "TCP_SYN_CNT",
    "TCP_MAX_@(BW|CONN_RETRIES|IOV|POLL)",
    "TCP_[RT]X_@(BUFS_GROW|GROW_FACTOR|MAX_BUFS|MAX_CHUNK_SIZE|SEG_SIZE)",

    /* The choice of paths */
    "@(ADDRESS|DISTANCE|DYNAMIC_TL|MULTI_LANE|MULTI_PATH)_*",
    "@(CONNECT_ALL_TO_ALL|LISTENER_BACKLOG|NODE_LOCAL_ID|NUM_EPS|NUM_PPN)",
    "@(PREFER_OFFLOAD|RECOVERY_RETRIES|RESOLVE_REMOTE_EP_ID|SA_DATA_VERSION|SELECT_DISTANCE_MD)",
    "@(SINGLE_NET_DEVICE|TOPO_PRIO|UNIFIED_MODE|WIREUP_VIA_AM_LANE)",
    "KEEPALIVE_NUM_EPS",
    "MAX_@(COMPONENT_MDS|HCA_PER_GPU|PRIORITY_EPS|WORKER_ADDRESS_NAME|WORKER_NAME)",
    "MAX_@(EAGER_RAILS|@(EAGER|RMA|RNDV)_LANES)",
    "SOCKADDR_@(AUX_TLS|CM_ENABLE)",

    /* Protocols */
    "@(PROTO|RKEY|TM)_*",
    "@(ADAPTIVE_PROGRESS|ATOMIC_MODE|BCOPY_BW|BCOPY_THRESH|EXTRA_OP_ATTR_FLAGS|FENCE_MODE)",
    "@(FLUSH_WORKER_EPS|PROTOS|RX_MPOOL_SIZES|SEG_SIZE|USE_MT_MUTEX|ZCOPY_THRESH)",
    "MIN_@(RMA|RNDV)_CHUNK_SIZE",
    "RMA_@(PPLN_ENABLE|ZCOPY_MAX_SEG_SIZE)",
    "RNDV_@(ALIGN_THRESH|MEMTYPE_DIRECT_SIZE|PERF_DIFF|PUT_FORCE_FLUSH|SCHEME|SEND_NBR_THRESH)",
    "RNDV_@(FRAG_*|PIPELINE_*|THRESH|THRESH_FALLBACK)",

    /* Memory */
    "@(BUILTIN_MEMCPY|GVA|MEM|MEMTYPE|RCACHE|REG_NONBLOCK)_*",
    "@(ALLOC_PRIO|MPOOL_FIFO|NT_BUFFER_TRANSFER_MIN)",

    /* Diagnostics and plug-ins */
    "@(ASYNC|ERROR|MEMTRACK|MODULE|PROFILE|VFS)_*",
    "@(DEBUG_SIGNO|GDB_COMMAND|HANDLE_ERRORS|MODULES|PRINT_TRANSPORT_TABLES)",
    "LOG_@(BUFFER|DATA_SIZE|FILE_FILTER|FILE_ROTATE|FILE_SIZE|LEVEL_TRIGGER|PRINT_ENABLE)",
    "STATS_@(FILTER|FORMAT)",
};

int ucs_config_is_ignored_ucx_name(const char *name)
{
    for (size_t i = 0; i < ucs_static_array_size(ucs_config_ucx_names); ++i) {
        if (fnmatch(ucs_config_ucx_names[i], name, FNM_EXTMATCH) == 0) {
            return 1;
        }
    }
    return 0;
}

int ucs_config_is_ucx_manager(const char *word)
{
    static const char *managers[] = {"rdmacm", "tcp", "sockcm", NULL};

    return ucs_string_find_in_list(word, managers, 0) >= 0;
}

/* The edit distance, blind to letter case. `known` is shorter than UCS_CONFIG_NAME_MAX. */
static size_t ucs_config_name_distance(const char *name, const char *known)
{
    size_t length = strlen(known);
    size_t row[UCS_CONFIG_NAME_MAX];

    for (size_t j = 0; j <= length; ++j) {
        row[j] = j;
    }

    for (; *name != '\0'; ++name) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; ++j) {
            size_t replaced = diagonal + (toupper((unsigned char)*name) != known[j - 1]);

            diagonal = row[j];
            row[j]   = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static ucs_status_t ucs_config_guess_key(const ucs_config_key_t *key, void *arg)
{
    ucs_config_guess_t *guess    = arg;
    size_t              distance = ucs_config_name_distance(guess->name, key->name);

    guess->is_exact |= (strcmp(guess->name, key->name) == 0);
    if (distance < guess->distance) {
        guess->distance = distance;
        ucs_strncpy_safe(guess->nearest, key->name, sizeof(guess->nearest));
    }
    return UCS_OK;
}

/* Leaves `nearest` empty if no name is near enough to be what was meant. */
static ucs_config_guess_t ucs_config_guess(const ucs_config_audit_t *audit, const char *name)
{
    ucs_config_guess_t guess = {.name = name, .distance = MAX(3, (strlen(name) / 3) + 1)};

    for (const char **known = ucs_config_environment_only; *known != NULL; ++known) {
        ucs_config_guess_key(&(ucs_config_key_t){.name = *known + strlen(UCS_DEFAULT_ENV_PREFIX)},
                             &guess);
    }
    ucs_config_table_walk(ucs_global_config_entry.table, NULL, ucs_config_guess_key, &guess);
    for (const ucs_config_global_list_entry_t *const *entry = audit->tables; *entry != NULL;
         ++entry) {
        ucs_config_table_walk((*entry)->table, (*entry)->prefix, ucs_config_guess_key, &guess);
    }
    return guess;
}

/* A family such as IB_* would hide a slip in one of Weft's own members of it. UCX's names that are
 * as near to one of those are short, or of another family. */
static int ucs_config_is_slip(const ucs_config_guess_t *guess)
{
    return (guess->nearest[0] != '\0') &&
           (guess->distance <= ((strlen(guess->name) < 10) ? 1 : 2)) &&
           (strncmp(guess->name, guess->nearest, strcspn(guess->name, "_") + 1) == 0);
}

static int ucs_config_has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static void ucs_config_warn_unknown(const char *variable, const char *origin, const char *prefix,
                                    const ucs_config_guess_t *guess)
{
    if (!ucs_global_config()->warn_unused_env_vars) {
        return;
    }

    if (guess->nearest[0] != '\0') {
        ucs_warn("%s (%s) is not a known setting; did you mean %s%s?", variable, origin, prefix,
                 guess->nearest);
    } else {
        ucs_warn("%s (%s) is not a known setting; remove it, or set UCX_WARN_UNUSED_ENV_VARS=n",
                 variable, origin);
    }
}

static void ucs_config_audit_variable(const ucs_config_audit_t *audit, const char *variable,
                                      const char *origin)
{
    const char        *prefix = ucs_config_has_prefix(variable, audit->env_prefix)
                                    ? audit->env_prefix
                                    : UCS_DEFAULT_ENV_PREFIX;
    ucs_config_guess_t guess;

    if (!ucs_config_has_prefix(variable, prefix)) {
        return;
    }

    guess = ucs_config_guess(audit, variable + strlen(prefix));
    if (guess.is_exact) {
        return;
    }

    if (ucs_config_is_ignored_ucx_name(guess.name) && !ucs_config_is_slip(&guess)) {
        ucs_string_buffer_appendf(audit->ignored, " %s", variable);
    } else {
        ucs_config_warn_unknown(variable, origin, prefix, &guess);
    }
}

static void ucs_config_audit_environment(const ucs_config_audit_t *audit)
{
    char variable[UCS_CONFIG_NAME_MAX];

    for (char **entry = environ; (entry != NULL) && (*entry != NULL); ++entry) {
        ucs_snprintf_safe(variable, sizeof(variable), "%.*s", (int)strcspn(*entry, "="), *entry);
        if (ucs_string_find_in_list(variable, ucs_config_environment_only, 1) < 0) {
            ucs_config_audit_variable(audit, variable, UCS_CONFIG_ORIGIN_ENVIRONMENT);
        }
    }
}

static void ucs_config_audit_files(const ucs_config_audit_t *audit)
{
    ucs_config_sources_t sources;
    ucs_config_guess_t   guess;
    const char          *origin;

    /* A fault in a file's text is for ucs_config_parser_fill_opts() to report. */
    ucs_config_sources_load(&sources);
    if (ucs_string_buffer_length(&sources.skipped) > 0) {
        ucs_warn("%s", ucs_string_buffer_cstr(&sources.skipped));
    }

    for (const ucs_config_setting_t *setting = sources.settings; setting != NULL;
         setting                             = setting->next) {
        if (ucs_config_sources_get(&sources, setting->name, &origin) != setting->value) {
            continue; /* overridden, and reported there */
        }

        if (ucs_string_find_in_list(setting->name, ucs_config_environment_only, 1) >= 0) {
            ucs_warn("%s (%s) has no effect in a file; set it in the environment", setting->name,
                     origin);
        } else if ((strstr(setting->name, UCS_DEFAULT_ENV_PREFIX) != NULL) ||
                   (strstr(setting->name, "UCC_") != NULL)) {
            /* UCC's settings may share the file. Any other name lacks its prefix. */
            ucs_config_audit_variable(audit, setting->name, origin);
        } else {
            guess = ucs_config_guess(audit, setting->name);
            ucs_config_warn_unknown(setting->name, origin, UCS_DEFAULT_ENV_PREFIX, &guess);
        }
    }
    ucs_config_sources_cleanup(&sources);
}

void ucs_config_report_unused(const char                                  *env_prefix,
                              const ucs_config_global_list_entry_t *const *tables)
{
    ucs_string_buffer_t      ignored = UCS_STRING_BUFFER_INITIALIZER;
    const ucs_config_audit_t audit   = {(env_prefix != NULL) ? env_prefix : UCS_DEFAULT_ENV_PREFIX,
                                      tables, &ignored};

    ucs_config_audit_environment(&audit);
    ucs_config_audit_files(&audit);
    if (ucs_string_buffer_length(&ignored) > 0) {
        ucs_info("these settings of UCX's have no effect here:%s",
                 ucs_string_buffer_cstr(&ignored));
    }
    ucs_string_buffer_cleanup(&ignored);
}

void ucs_config_warn_unused(const char                                  *env_prefix,
                            const ucs_config_global_list_entry_t *const *tables)
{
    static int reported;

    if (!__atomic_exchange_n(&reported, 1, __ATOMIC_RELAXED)) {
        ucs_config_report_unused(env_prefix, tables);
    }
}

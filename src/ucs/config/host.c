/* Names this host's CPU and product as ucx.conf files written for UCX do. Keeps no state. */
#include <ucs/config/host.h>

#include <ucs/sys/file.h>

#include <stdio.h>
#include <stdlib.h>

#define UCS_HOST_UNKNOWN "unknown"

/* On Arm, the family is the implementer and the model is the part number. */
typedef struct {
    char     vendor_id[16];
    unsigned family;
    unsigned model;
} ucs_host_cpu_t;

typedef struct {
    const char *vendor;
    unsigned    family;
    unsigned    first_model;
    unsigned    last_model;
    const char *name;
} ucs_host_model_t;

static const ucs_host_model_t ucs_host_models[] = {
    {"Intel", 6, 0x2d, 0x2d, "SandyBridge"},
    {"Intel", 6, 0x3e, 0x3e, "IvyBridge"},
    {"Intel", 6, 0x3f, 0x3f, "Haswell"},
    {"Intel", 6, 0x4f, 0x4f, "Broadwell"},
    {"Intel", 6, 0x55, 0x55, "Skylake"},
    {"Intel", 6, 0x6a, 0x6c, "Icelake"},
    {"Intel", 6, 0xcf, 0xcf, "Emerald Rapids"},
    {"AMD", 0x17, 0x00, 0x0f, "Naples"},
    {"AMD", 0x17, 0x30, 0x3f, "Rome"},
    {"AMD", 0x19, 0x00, 0x0f, "Milan"},
    {"AMD", 0x19, 0x10, 0x1f, "Genoa"},
    {"AMD", 0x19, 0x90, 0x90, "Genoa"},
    {"AMD", 0x1a, 0x00, 0x1f, "Turin"},
    {"Nvidia", 0x41, 0xd4f, 0xd4f, "Grace"},
    {"Nvidia", 0x4e, 0x010, 0x010, "Vera"},
    {"Fujitsu ARM", 0x46, 0x001, 0x001, "FUJITSU-A64FX"},
    {"Fujitsu ARM", 0x46, 0x003, 0x003, "FUJITSU-MONAKA"},
};

/* Reads the first CPU's entry only, since a large host has hundreds. */
static ucs_host_cpu_t ucs_host_read_cpu(void)
{
    FILE          *stream   = fopen("/proc/cpuinfo", "re");
    ucs_host_cpu_t cpu      = {0};
    size_t         capacity = 0;
    char          *line     = NULL;

    if (stream == NULL) {
        return cpu;
    }

    while (getline(&line, &capacity, stream) > 1) {
        char       *value = line;
        const char *key   = ucs_strtrim(strsep(&value, ":"));

        if (value == NULL) {
            continue;
        } else if (strcmp(key, "vendor_id") == 0) {
            ucs_strncpy_safe(cpu.vendor_id, ucs_strtrim(value), sizeof(cpu.vendor_id));
        } else if ((strcmp(key, "cpu family") == 0) || (strcmp(key, "CPU implementer") == 0)) {
            cpu.family = strtoul(value, NULL, 0);
        } else if ((strcmp(key, "model") == 0) || (strcmp(key, "CPU part") == 0)) {
            cpu.model = strtoul(value, NULL, 0);
        }
    }

    free(line);
    fclose(stream);
    return cpu;
}

static const char *ucs_host_cpu_vendor(const ucs_host_cpu_t *cpu)
{
    if (cpu->vendor_id[0] != '\0') {
        return (strcmp(cpu->vendor_id, "GenuineIntel") == 0)   ? "Intel"
               : (strcmp(cpu->vendor_id, "AuthenticAMD") == 0) ? "AMD"
                                                               : UCS_HOST_UNKNOWN;
    }

    switch (cpu->family) {
    case 0:
        return UCS_HOST_UNKNOWN;
    case 0x41: /* Arm's own cores, which Grace has */
    case 0x4e:
        return "Nvidia";
    case 0x46:
        return "Fujitsu ARM";
    default:
        return "Generic ARM";
    }
}

static const char *ucs_host_cpu_model(const ucs_host_cpu_t *cpu)
{
    for (size_t i = 0; i < ucs_static_array_size(ucs_host_models); ++i) {
        const ucs_host_model_t *model = &ucs_host_models[i];

        if ((strcmp(model->vendor, ucs_host_cpu_vendor(cpu)) == 0) &&
            (model->family == cpu->family) && (model->first_model <= cpu->model) &&
            (cpu->model <= model->last_model)) {
            return model->name;
        }
    }
    return UCS_HOST_UNKNOWN;
}

int ucs_config_host_property(const char *name, char *buf, size_t max)
{
    ucs_host_cpu_t cpu;

    if (strcasecmp(name, "CPU vendor") == 0) {
        cpu = ucs_host_read_cpu();
        ucs_strncpy_safe(buf, ucs_host_cpu_vendor(&cpu), max);
    } else if (strcasecmp(name, "CPU model") == 0) {
        cpu = ucs_host_read_cpu();
        ucs_strncpy_safe(buf, ucs_host_cpu_model(&cpu), max);
    } else if (strcasecmp(name, "Product name") == 0) {
        if (*ucs_file_read_line("/sys/class/dmi/id/product_name", buf, max) == '\0') {
            ucs_strncpy_safe(buf, UCS_HOST_UNKNOWN, max);
        }
        ucs_strtrim(buf);
    } else {
        return 0;
    }
    return 1;
}

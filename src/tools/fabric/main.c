/* `weft fabric`, which stands in for fi_info: scripts parse its output, so that is fi_info's. It is
 * a program of its own, so that `weft` runs where there is no libfabric. */

#include "query.h"

#include <tools/option.h>
#include <tools/prefix.h>
#include <tools/provider_path.h>
#include <tools/tool.h>

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    query_t     query;
    int         variables;
    int         verbose;
    const char *filter; /* of -g and -i */
} fabric_options_t;

static const char fabric_help[] =
    "Usage: weft fabric [OPTION...]\n"
    "\n"
    "Lists what each libfabric provider offers, Weft's included, as fi_info does.\n"
    "If nothing meets the hints, it says which of them are the cause.\n"
    "\n"
    "Hints (names such as FI_MSG may be in any letter case):\n"
    "  -p, --provider=NAME      Only this provider, such as weft\n"
    "  -t, --ep_type=TYPE       FI_EP_RDM, FI_EP_MSG or FI_EP_DGRAM\n"
    "  -c, --caps='A|B'         Capabilities needed, such as 'FI_TAGGED|FI_RMA'\n"
    "  -m, --mode='A|B'         Modes tolerated (default: all)\n"
    "  -a, --addr_format=NAME   Such as FI_SOCKADDR_IN6\n"
    "  -f, --fabric=NAME        Only this fabric\n"
    "  -d, --domain=NAME        Only this domain\n"
    "  -n, --node=HOST          The peer to reach\n"
    "  -s, --src_addr=HOST      The local address to use\n"
    "  -P, --port=PORT          The port of either\n"
    "\n"
    "Output:\n"
    "  -v, --verbose            Every attribute of each entry\n"
    "  -i, --info=TEXT          The same, of the entries that contain TEXT\n"
    "  -l, --list               Only the providers and their versions\n"
    "  -e, --env                libfabric's environment variables\n"
    "  -g, --getenv=TEXT        Those whose names contain TEXT\n"
    "      --version            The versions of Weft and libfabric\n"
    "  -h, --help               This text\n"
    "\n"
    "The exit status is 61 if nothing matches.\n";

static void fabric_print_help(void)
{
    fputs(fabric_help, stdout);
}

static void fabric_print_version(void)
{
    uint32_t version = fi_version();

    printf("%s: %s\nlibfabric: %s\nlibfabric api: %u.%u\n", tool_name, PACKAGE_VERSION,
           fi_tostr(&version, FI_TYPE_VERSION), FI_MAJOR(version), FI_MINOR(version));
}

static void fabric_parse(int argc, char **argv, fabric_options_t *options)
{
    const tool_option_t table[] = {
        {'p', "provider", .has_value = 1},
        {'t', "ep_type", .has_value = 1},
        {'c', "caps", .has_value = 1},
        {'m', "mode", .has_value = 1},
        {'a', "addr_format", .has_value = 1},
        {'f', "fabric", .has_value = 1},
        {'d', "domain", .has_value = 1},
        {'n', "node", .has_value = 1},
        {'s', "src_addr", .has_value = 1},
        {'P', "port", .has_value = 1},
        {'v', "verbose", .flag = &options->verbose},
        {'i', "info", .flag = &options->verbose, .text = &options->filter},
        {'l', "list", .flag = &options->query.providers_only},
        {'e', "env", .flag = &options->variables},
        {'g', "getenv", .flag = &options->variables, .text = &options->filter},
        {.word = "version", .print = fabric_print_version},
        {'h', "help", .print = fabric_print_help},
        {0},
    };
    const tool_option_t *hint;

    while ((hint = tool_options_read(argc, argv, table)) != NULL) {
        query_add(&options->query, hint->letter, hint->word, optarg);
    }
    if (optind < argc) {
        tool_fail_usage("unexpected argument '%s'; quote a list that has '|' in it", argv[optind]);
    }
}

/* Where libfabric looks for providers only as long as FI_PROVIDER_PATH is not set. */
static char *fabric_default_path(void)
{
    tool_path_t path;

    if (!tool_prefix_file_of(dlsym(RTLD_NEXT, "fi_version"), &path)) {
        return tool_format("%s", "");
    }
    return tool_format("%s/libfabric", dirname(path.text));
}

/* libfabric reads the path once. The user's value is then put back, for --env to show. */
static void fabric_load_providers(void)
{
    const char *value  = getenv("FI_PROVIDER_PATH");
    int         is_set = (value != NULL) && (*value != '\0');
    char       *others = is_set ? tool_format("%s", value) : fabric_default_path();
    tool_path_t self   = tool_prefix_executable();
    char       *folder = tool_format("%s/" COMMANDDIR_TO_LIBDIR "/libfabric", dirname(self.text));
    struct fi_info *info;

    tool_setenv("FI_PROVIDER_PATH", others);
    tool_provider_path_add(folder, 0);
    if (fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &info) == 0) {
        fi_freeinfo(info);
    }

    if (is_set) {
        tool_setenv("FI_PROVIDER_PATH", others);
    } else {
        unsetenv("FI_PROVIDER_PATH");
    }
    free(folder);
    free(others);
}

static int fabric_passes(const char *text, const char *filter)
{
    return (filter == NULL) || (strcasestr(text, filter) != NULL);
}

static void fabric_print_variable(const struct fi_param *param)
{
    static const char *const types[] = {
        [FI_PARAM_STRING] = "String",
        [FI_PARAM_INT]    = "Integer",
        [FI_PARAM_BOOL]   = "Boolean (0/1, on/off, true/false, yes/no)",
        [FI_PARAM_SIZE_T] = "size_t",
    };

    printf("# %s: %s\n# %s\n", param->name,
           (param->type < ucs_static_array_size(types)) ? types[param->type] : "Unknown",
           param->help_string);
    if (param->value != NULL) {
        const char *quote = (strchr(param->value, ' ') != NULL) ? "\"" : "";

        printf("%s=%s%s%s\n", param->name, quote, param->value, quote);
    }
    putchar('\n');
}

static void fabric_print_variables(const char *filter)
{
    struct fi_param *params;
    int              count, result = fi_getparams(&params, &count);

    if (result != 0) {
        tool_fail("cannot list libfabric's variables: %s", fi_strerror(-result));
    }

    for (int i = 0; i < count; ++i) {
        if (fabric_passes(params[i].name, filter)) {
            fabric_print_variable(&params[i]);
        }
    }
    fi_freeparams(params);
}

static void fabric_print_entry(const fabric_options_t *options, const struct fi_info *info)
{
    const struct fi_fabric_attr *fabric = info->fabric_attr;
    unsigned major = FI_MAJOR(fabric->prov_version), minor = FI_MINOR(fabric->prov_version);
    char     text[16384];

    if (options->verbose) {
        if (fabric_passes(fi_tostr_r(text, sizeof(text), info, FI_TYPE_INFO), options->filter)) {
            printf("---\n%s", text);
        }
    } else if (options->query.providers_only) {
        printf("%s:\n    version: %u.%u\n", fabric->prov_name, major, minor);
    } else {
        printf("provider: %s\n    fabric: %s\n    domain: %s\n    version: %u.%u\n",
               fabric->prov_name, fabric->name, info->domain_attr->name, major, minor);
        printf("    type: %s\n", fi_tostr(&info->ep_attr->type, FI_TYPE_EP_TYPE));
        printf("    protocol: %s\n", fi_tostr(&info->ep_attr->protocol, FI_TYPE_PROTOCOL));
    }
}

static int fabric_run(const fabric_options_t *options)
{
    struct fi_info *list;
    int             result = query_ask(&options->query, &list);

    if (result != 0) {
        fprintf(stderr, "fi_getinfo: %d (%s)\n", result, fi_strerror(-result));
        if (result == -FI_ENODATA) {
            query_explain(&options->query);
        }
        return -result;
    }

    if (options->variables) {
        fabric_print_variables(options->filter);
    } else {
        for (const struct fi_info *info = list; info != NULL; info = info->next) {
            fabric_print_entry(options, info);
        }
    }
    fi_freeinfo(list);
    return 0;
}

int main(int argc, char **argv)
{
    fabric_options_t options = {0};
    int              status;

    tool_name = "weft fabric";
    fabric_load_providers();
    fabric_parse(argc, argv, &options);
    status = fabric_run(&options);
    tool_flush();
    return status;
}

/* What both of the small libraries need. Each has its own copy. */
#include "run.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct fi_provider *fab_run_load_weft(void)
{
    struct fi_provider *(*start)(void) = NULL;
    const char *slash;
    char        path[PATH_MAX];
    Dl_info     self;
    void       *library;

    if (dladdr(fab_run_load_weft, &self) && ((slash = strrchr(self.dli_fname, '/')) != NULL)) {
        snprintf(path, sizeof(path), "%.*s/libweft-fi.so", (int)(slash - self.dli_fname),
                 self.dli_fname);
        library = dlopen(path, RTLD_NOW);
        start   = (library != NULL) ? dlsym(library, "fi_prov_ini") : NULL;
    }
    return (start != NULL) ? start() : NULL;
}

const char *fab_run_users_choice(void)
{
    const char *choice = getenv("FI_PROVIDER") ?: "";

    return ((*choice == '\0') || ((*choice == '^') && (strcasestr(choice, "weft") == NULL)))
               ? NULL
               : choice;
}

int fab_run_names_provider(const struct fi_info *hints)
{
    return (hints != NULL) && (hints->fabric_attr != NULL) &&
           (hints->fabric_attr->prov_name != NULL);
}

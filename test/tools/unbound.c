/* A program that `weft run` cannot get in front of, as it finds libfabric's functions by itself. It
 * opens the first entry for each of its arguments, a provider's name or "", and prints whose it is.
 */
#include <rdma/fabric.h>

#include <dlfcn.h>
#include <stdio.h>

#define FIND(_name) ((__typeof__(_name) *)dlsym(library, #_name))

int main(int argc, char **argv)
{
    void              *library = dlopen("libfabric.so.1", RTLD_NOW);
    struct fi_info    *hints   = FIND(fi_dupinfo)(NULL), *info;
    struct fid_fabric *fabric;

    for (int i = 1; i < argc; ++i) {
        hints->fabric_attr->prov_name = (*argv[i] != '\0') ? argv[i] : NULL;
        if ((FIND(fi_getinfo)(FI_VERSION(1, 5), NULL, NULL, 0, hints, &info) == 0) &&
            (FIND(fi_fabric)(info->fabric_attr, &fabric, NULL) == 0)) {
            puts(info->fabric_attr->prov_name);
        } else {
            puts("none");
        }
    }
    return 0;
}

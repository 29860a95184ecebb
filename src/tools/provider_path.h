/* Tells libfabric where Weft's provider is. This needs no libfabric itself. */

#ifndef TOOLS_PROVIDER_PATH_H
#define TOOLS_PROVIDER_PATH_H

/* Adds the provider's folder to FI_PROVIDER_PATH, after the user's own. Fails if it is missing. */
void tool_provider_path_add(const char *libdir);

#endif

/* Tells libfabric where Weft's provider is. This needs no libfabric itself. */

#ifndef TOOLS_PROVIDER_PATH_H
#define TOOLS_PROVIDER_PATH_H

/* Adds a folder to FI_PROVIDER_PATH, before or after the user's own. Fails if the provider is not
 * in it. */
void tool_provider_path_add(const char *named, int is_first);

#endif

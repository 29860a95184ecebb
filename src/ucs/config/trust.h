/* Whether a file of settings that was found in a shared folder may be obeyed. Settings name files
 * to write, so only the user and root may have had a say in it. Thread-safe. */
#ifndef UCS_CONFIG_TRUST_H
#define UCS_CONFIG_TRUST_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* Opens `path` for reading, without waiting and without following another user's symbolic link.
 * Returns the descriptor; or -1, with the cause and its remedy in *objection_p, or else in errno.
 */
int ucs_config_open_trusted(const char *path, const char **objection_p);

END_C_DECLS

#endif

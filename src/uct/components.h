/* The list of transports. It lies above them all, so a transport cannot use it. */
#ifndef UCT_COMPONENTS_H
#define UCT_COMPONENTS_H

#include <uct/md/component.h>

BEGIN_C_DECLS

/* The built-in transports, best first, and then the added ones; ends with NULL. From any thread. */
uct_component_t *const *uct_components(void);

/* NULL if there is none of that name. */
const uct_component_t *uct_component_find(const char *name);

/* Called once, before the list is first given out. The shared library loads the add-ons here. A
 * program with a private copy of the engine may define it, to add components that it has linked. */
void uct_components_extend(void);

/* For uct_components_extend() only. The first returns why a component cannot be added, or NULL. */
const char *uct_component_check(const uct_component_t *component);
void        uct_components_add(uct_component_t *component);

END_C_DECLS

#endif

/* The version of UCX's transport API that these headers describe. It is not Weft's own version. */

#ifndef UCT_API_VERSION_H
#define UCT_API_VERSION_H

#define UCT_VERNO_MAJOR  1
#define UCT_VERNO_MINOR  22
#define UCT_VERNO_PATCH  0
#define UCT_VERNO_EXTRA  ""
#define UCT_VERNO_STRING "1.22.0"

#define UCT_MAJOR_BIT (24UL)
#define UCT_MINOR_BIT (16UL)

/* A version as one number, for comparisons in #if. */
#define UCT_VERSION(_major, _minor) (((_major) << UCT_MAJOR_BIT) | ((_minor) << UCT_MINOR_BIT))
#define UCT_API                     UCT_VERSION(UCT_VERNO_MAJOR, UCT_VERNO_MINOR)

/* UCX names its own commit here. Weft is built from none of them. */
#define UCT_SCM_VERSION ""
#define UCT_SCM_BRANCH  ""

#endif

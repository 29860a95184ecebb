/* A question for fi_getinfo(), kept as the separate hints that the user gave, so that a question
 * with no answer can be asked again without some of them. */

#ifndef TOOLS_FABRIC_QUERY_H
#define TOOLS_FABRIC_QUERY_H

#include <rdma/fabric.h>

/* One for each capability bit, and for each other option. */
enum { QUERY_MAX_HINTS = 64 + 16 };

typedef struct {
    int         option; /* the short one */
    const char *name;   /* the long one */
    const char *text;
    uint64_t    value; /* if the text names constants */
} query_hint_t;

typedef struct {
    query_hint_t hints[QUERY_MAX_HINTS];
    unsigned     count;
    int          providers_only;
} query_t;

/* Fails, listing the valid names, if the text has another. The text must outlive the query. */
void query_add(query_t *query, int option, const char *name, const char *text);

/* Returns what fi_getinfo() does. */
int query_ask(const query_t *query, struct fi_info **info_p);

/* For a query that has no answer, prints hints that cannot be met together, none of them spare. */
void query_explain(const query_t *query);

#endif

/* The names of constants come from the libfabric that is running, so they suit its version. */

#include "query.h"

#include <tools/tool.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Bits of a flag word, and more values than any enumeration has. */
enum { QUERY_CONSTANTS = 64 };

typedef struct {
    const char  *noun;
    enum fi_type type;
    int          is_bit;
} query_kind_t;

static const query_kind_t query_capability = {"capability", FI_TYPE_CAPS, 1};
static const query_kind_t query_mode       = {"mode", FI_TYPE_MODE, 1};
static const query_kind_t query_ep_type    = {"endpoint type", FI_TYPE_EP_TYPE, 0};
static const query_kind_t query_format     = {"address format", FI_TYPE_ADDR_FORMAT, 0};

/* NULL if the constant has no name. The next call overwrites the result. */
static const char *query_constant_name(const query_kind_t *kind, uint32_t index)
{
    uint64_t    bit  = UCS_BIT(index);
    const char *name = fi_tostr(kind->is_bit ? (const void *)&bit : &index, kind->type);

    return ((name != NULL) && (strncmp(name, "FI_", 3) == 0)) ? name : NULL;
}

static uint64_t query_parse(const query_kind_t *kind, const char *word)
{
    char   valid[2048] = "";
    size_t length      = 0;

    for (uint32_t i = 0; (i < QUERY_CONSTANTS) && (length < sizeof(valid)); ++i) {
        const char *name = query_constant_name(kind, i);

        if (name == NULL) {
            continue;
        }
        if (strcasecmp(name, word) == 0) {
            return kind->is_bit ? UCS_BIT(i) : i;
        }
        length += snprintf(valid + length, sizeof(valid) - length, " %s", name);
    }
    tool_fail_usage("unknown %s '%s'; the valid ones are:%s", kind->noun, word, valid);
}

/* -s and -n both set the node. */
static int query_is_replaced(const query_hint_t *old, const query_hint_t *hint)
{
    if (hint->option == 'c') {
        return (old->option == 'c') && (old->value == hint->value);
    }
    return (old->option == hint->option) ||
           ((strchr("sn", old->option) != NULL) && (strchr("sn", hint->option) != NULL));
}

static void query_put(query_t *query, query_hint_t hint)
{
    unsigned i = 0;

    while ((i < query->count) && !query_is_replaced(&query->hints[i], &hint)) {
        ++i;
    }
    query->hints[i] = hint;
    query->count += (i == query->count);
}

/* Each capability is a hint of its own, as each is a demand. Modes are what the program tolerates,
 * which only means something as a whole. */
static void query_add_flags(query_t *query, query_hint_t hint)
{
    char *words = tool_format("%s", hint.text), *rest;

    for (char *word = strtok_r(words, "|", &rest); word != NULL;
         word       = strtok_r(NULL, "|", &rest)) {
        if (hint.option == 'c') {
            query_put(query,
                      (query_hint_t){'c', hint.name, NULL, query_parse(&query_capability, word)});
        } else {
            hint.value |= query_parse(&query_mode, word);
        }
    }
    if (hint.option == 'm') {
        query_put(query, hint);
    }
    free(words);
}

void query_add(query_t *query, int option, const char *name, const char *text)
{
    query_hint_t hint = {option, name, text, 0};

    if ((option == 'c') || (option == 'm')) {
        query_add_flags(query, hint);
        return;
    }

    if ((option == 't') || (option == 'a')) {
        hint.value = query_parse((option == 't') ? &query_ep_type : &query_format, text);
    }
    query_put(query, hint);
}

/* Returns whether the hint is one that goes in an fi_info. */
static int query_apply(const query_hint_t *hint, struct fi_info *hints)
{
    switch (hint->option) {
    case 'c':
        hints->caps |= hint->value;
        return 1;
    case 'm':
        hints->mode = hint->value;
        return 1;
    case 't':
        hints->ep_attr->type = (enum fi_ep_type)hint->value;
        return 1;
    case 'a':
        hints->addr_format = (uint32_t)hint->value;
        return 1;
    case 'p':
        hints->fabric_attr->prov_name = tool_format("%s", hint->text);
        return 1;
    case 'f':
        hints->fabric_attr->name = tool_format("%s", hint->text);
        return 1;
    case 'd':
        hints->domain_attr->name = tool_format("%s", hint->text);
        return 1;
    default:
        return 0;
    }
}

static const char *query_text(const query_t *query, int option)
{
    for (unsigned i = 0; i < query->count; ++i) {
        if (query->hints[i].option == option) {
            return query->hints[i].text;
        }
    }
    return NULL;
}

int query_ask(const query_t *query, struct fi_info **info_p)
{
    struct fi_info *hints     = fi_allocinfo();
    const char     *source    = query_text(query, 's');
    uint64_t        flags     = (source != NULL) ? FI_SOURCE : 0;
    int             has_hints = 0, result;

    if (hints == NULL) {
        tool_fail("out of memory");
    }

    /* Tolerate everything, but for the two lowest bits, which would demand an old behaviour. */
    hints->mode                 = UINT64_MAX;
    hints->domain_attr->mode    = UINT64_MAX;
    hints->domain_attr->mr_mode = ~3;
    for (unsigned i = 0; i < query->count; ++i) {
        has_hints |= query_apply(&query->hints[i], hints);
    }

    result = fi_getinfo(fi_version(), source ?: query_text(query, 'n'), query_text(query, 'P'),
                        query->providers_only ? FI_PROV_ATTR_ONLY : flags, has_hints ? hints : NULL,
                        info_p);
    fi_freeinfo(hints);
    return result;
}

static int query_has_answer(const query_t *query)
{
    struct fi_info *info;

    if (query_ask(query, &info) != 0) {
        return 0;
    }
    fi_freeinfo(info);
    return 1;
}

/* Drops each hint without which there is still no answer. The provider is tried first, so that it
 * is blamed only for what another could do. */
static void query_narrow(query_t *query, int providers)
{
    for (unsigned i = query->count; i-- > 0;) {
        query_t rest = *query;

        memmove(&rest.hints[i], &rest.hints[i + 1], (--rest.count - i) * sizeof(rest.hints[0]));
        if (((query->hints[i].option == 'p') == providers) && !query_has_answer(&rest)) {
            *query = rest;
        }
    }
}

void query_explain(const query_t *query)
{
    const char *filter   = getenv("FI_PROVIDER");
    query_t     conflict = *query;

    query_narrow(&conflict, 1);
    query_narrow(&conflict, 0);

    if (conflict.count == 0) {
        fprintf(stderr, "%s: no provider offers anything, even with no hints\n", tool_name);
    } else {
        fprintf(stderr, "%s: %s:\n", tool_name,
                (conflict.count == 1) ? "this hint rules everything out"
                                      : "together, these hints rule everything out");
    }

    for (unsigned i = 0; i < conflict.count; ++i) {
        const query_hint_t *hint = &conflict.hints[i];

        fprintf(stderr, "    --%s=%s\n", hint->name,
                hint->text ?: fi_tostr(&hint->value, FI_TYPE_CAPS));
    }

    if ((filter != NULL) && (*filter != '\0')) {
        fprintf(stderr, "Only the providers that FI_PROVIDER=%s allows were asked.\n", filter);
    }
    fputs("With FI_LOG_LEVEL=info, each provider gives its reason.\n", stderr);
}

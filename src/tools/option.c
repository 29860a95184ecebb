/* Turns a table of options into what getopt_long() needs, and checks and stores their values. */

#include "option.h"
#include "tool.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TOOL_MAX_SECONDS = 86400 };

long tool_parse_number(const char *option, const char *text, long min, long max)
{
    char *end;
    long  value = strtol(text, &end, 10);

    if (!isdigit((unsigned char)*text) || (*end != '\0') || (value < min) || (value > max)) {
        tool_fail_usage("%s takes a whole number from %ld to %ld, not '%s'", option, min, max,
                        text);
    }
    return value;
}

static double tool_parse_seconds(const tool_option_t *option, const char *text)
{
    char  *end;
    double value = strtod(text, &end);

    if ((*end != '\0') || !((value >= option->min_seconds) && (value <= TOOL_MAX_SECONDS))) {
        tool_fail_usage("--%s takes seconds, from %g to %d, not '%s'", option->word,
                        option->min_seconds, TOOL_MAX_SECONDS, text);
    }
    return value;
}

/* Returns whether the table says where the option goes. */
static int tool_option_store(const tool_option_t *option, const char *value)
{
    char name[32] = {'-', option->letter};

    if (option->letter == 0) {
        snprintf(name, sizeof(name), "--%s", option->word);
    }
    if (option->flag != NULL) {
        *option->flag = 1;
    }

    if (option->text != NULL) {
        *option->text = value;
    } else if (option->number != NULL) {
        *option->number = tool_parse_number(name, value, option->min, option->max);
    } else if (option->seconds != NULL) {
        *option->seconds = tool_parse_seconds(option, value);
    } else if (option->print != NULL) {
        option->print();
        tool_flush();
        exit(0);
    } else {
        return option->flag != NULL;
    }
    return 1;
}

/* getopt_long(), which fails for a bad option. `letters` begins with a colon. */
static int tool_getopt(int argc, char **argv, const char *letters, const struct option *words)
{
    int key = getopt_long(argc, argv, letters, words, NULL);

    if (key == ':') {
        tool_fail_usage("'%s' needs a value", argv[optind - 1]);
    }
    if (key != '?') {
        return key;
    }

    /* In the middle of a run of letters, optind has yet to pass their word. */
    if (optopt == 0) {
        tool_fail_usage("unknown option '%s'", argv[optind - 1]);
    }
    if (optopt > UINT8_MAX) {
        tool_fail_usage("'%s' takes no value", argv[optind - 1]);
    }
    tool_fail_usage(isprint((uint8_t)optopt) ? "unknown option '-%c'" : "unknown option '-\\x%02x'",
                    (uint8_t)optopt);
}

const tool_option_t *tool_options_read(int argc, char **argv, const tool_option_t *table)
{
    char                 letters[(2 * TOOL_MAX_OPTIONS) + 2] = ":";
    struct option        words[TOOL_MAX_OPTIONS + 1]         = {0};
    const tool_option_t *by_key[UINT8_MAX + 1 + TOOL_MAX_OPTIONS];
    char                *letter = letters + 1;
    struct option       *word   = words;
    int                  key    = UINT8_MAX; /* the keys of words follow those of letters */

    for (const tool_option_t *option = table; option->letter || option->word; ++option) {
        int has_value = option->has_value || option->text || option->number || option->seconds;

        if (option->letter != 0) {
            by_key[(uint8_t)option->letter] = option;
            letter += sprintf(letter, has_value ? "%c:" : "%c", option->letter);
        }
        if (option->word != NULL) {
            by_key[++key] = option;
            *word++ = (struct option){option->word, has_value ? required_argument : no_argument,
                                      NULL, key};
        }
    }

    while ((key = tool_getopt(argc, argv, letters, words)) >= 0) {
        if (!tool_option_store(by_key[key], optarg)) {
            return by_key[key];
        }
    }
    return NULL;
}

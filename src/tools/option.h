/* Reads a command's options by a table that says, for each option, where its value goes. */

#ifndef TOOLS_OPTION_H
#define TOOLS_OPTION_H

#include <getopt.h>

enum { TOOL_MAX_OPTIONS = 32 }; /* in one table */

/* An option has a letter, a word or both. A table ends with an entry that has neither. */
typedef struct {
    char        letter;
    const char *word;

    /* Where the option goes. A flag may be combined with a text. */
    int         *flag; /* becomes 1 */
    const char **text;
    long        *number;
    long         min, max;
    double      *seconds;
    double       min_seconds;
    void (*print)(void); /* for --help and its like: the command then ends, with success */

    /* An option with none of those is left to the caller, who finds its value in optarg. */
    int has_value;
} tool_option_t;

/* Stores options up to the next one that is left to the caller, and returns that one. Returns NULL
 * after the last, with optind at the first other argument. Fails for a bad option. */
const tool_option_t *tool_options_read(int argc, char **argv, const tool_option_t *table);

/* Fails unless the text is a whole number in the range. `option` is for the message. */
long tool_parse_number(const char *option, const char *text, long min, long max);

#endif

/* Reads an add-on's note from its file. Nothing here keeps state or logs. */
#ifndef UCT_ADDON_NOTE_H
#define UCT_ADDON_NOTE_H

#include "addon.h"

/* Returns NULL, or why the file is no add-on or is not safe to hand to dlopen(). A note of another
 * version may be shorter, and is padded with zeros. */
const char *uct_addon_read_note(const char *path, uct_addon_note_t *note);

#endif

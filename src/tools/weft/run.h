/* `weft run`, for the command's table. */

#ifndef TOOLS_WEFT_RUN_H
#define TOOLS_WEFT_RUN_H

/* Takes the command line from "run" on. It returns only to end `weft`, with the exit status. */
int tool_run(int argc, char **argv);

#endif

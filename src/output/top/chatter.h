/*
 * Keeps COMMAND's output and our own warnings off the screen while top draws on it, and prints
 * them afterwards. The standard streams belong to the process, so the state is the module's own.
 */
#pragma once

#include "util/util.h"

/*
 * For COMMAND to inherit: points standard input at /dev/null, and whichever outputs are the
 * terminal at a pipe. Returns the pipe's other end, or -1 after a message.
 */
int chatter_divert(void);

/* Once COMMAND has its streams. We can't share its pipe: writing to it when full would hang us. */
void chatter_split(void);

/* Keeps the end of what is in the pipe. False once nothing can write to it. */
bool chatter_drain(void);

/* Gives the streams back and prints what was kept. Also runs at exit. */
void chatter_release(void);

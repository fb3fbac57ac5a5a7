/* The COMMAND of a trace: forked first, so that it can be a target, and started later. */
#pragma once

#include "os/child.h"

struct command {
	char **argv;
	struct child child; /* whose pid is 0 if there is no COMMAND */
};

/* Each returns false after a message. */
bool command_fork(struct command *command, char **argv);
bool command_start(struct command *command);

/*
 * Returns the status of a command that has ended, as a shell would give it. One that is still
 * running is asked to end, and gives 0; so does one that died of `stop_signal`. `is_due`: -d ended
 * the trace.
 */
int command_finish(struct command *command, int stop_signal, bool is_due);

/* Joins a source to the files that a command writes. */
#pragma once

#include "commands/commands.h"

struct outputs {
	const struct arguments *arguments;
	bool live;
	struct baseline *baseline;
	struct output *list;
	struct sink *front; /* a stage of the command's own, or NULL */
	bool has_stalled;   /* once they are fed: as --fail-on-stall would judge */
};

/* Reads the baseline, and opens the files without emptying them. Says why if it returns false. */
bool outputs_open(struct outputs *outputs, const struct arguments *arguments, bool live);

/* The same for a session, which is to be opened afterwards, since it drops privileges. */
bool outputs_open_live(struct outputs *outputs, struct arguments *arguments);

/*
 * Sends the source's records and their findings to each output, closes all, and returns the exit
 * status. `source` is NULL if it could not be opened, and then no file is changed.
 */
int outputs_feed(struct outputs *outputs, struct source *source);

/* Reads a command's arguments. */
#pragma once

#include "commands/commands.h"

/*
 * Bad usage ends the program with one message and EXIT_USAGE. `others`, if not NULL, ends in NULL
 * and is listed in the help. The arguments point into `argv`.
 */
void options_parse(const struct subcommand *command, const struct subcommand *const *others,
		   int argc, char **argv, struct arguments *arguments);

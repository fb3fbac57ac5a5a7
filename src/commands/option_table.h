/* Every option, in one entry each. */
#pragma once

#include "commands/commands.h"

#define LIVE (TRACE | TOP | SERVE | TRY | FIX)
#define TRIAL (TRY | FIX)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the table reads */
struct option_entry {
	unsigned int commands;
	const char *name; /* NULL in a heading */
	char letter;
	const char *value;
	const char *help; /* NULL ends the table */
	void (*set)(const char *name, char *value, void *member);
	size_t offset; /* of that member in struct arguments */
	const char *initial;
	bool is_optional; /* its value, which is then NULL */
};

extern const struct option_entry option_table[];

/*
 * Bad usage ends the program with one message and EXIT_USAGE. `others`, if not NULL, ends in NULL
 * and is listed in the help. The arguments point into `argv`.
 */
void options_parse(const struct subcommand *command, const struct subcommand *const *others,
		   int argc, char **argv, struct arguments *arguments);

/* The commands, and the arguments that they are given. */
#pragma once

#include "live/session.h"
#include "output/metrics/metrics.h"
#include "record/filter.h"

/* What every option sets. Each command reads the part that it takes. */
struct arguments {
	struct session_config session;
	const char *output;
	bool json;
	bool quiet;
	bool stacks, no_stack;
	enum gate_reach { GATE_OFF, GATE_NAMED, GATE_ALL } fail_on_stall;
	char *baseline;
	const char *saved_baseline;
	bool keep;

	bool add, list, restore, dry_run;
	const char *undo, *in;
	uint32_t roles;

	char **inputs;
	int input_count;
	struct filter filter;
	const char *html;
	bool lines;

	struct metrics_config metrics;
	struct endpoint listen;
};

enum command_bit { TRACE = 1, TOP = 2, SERVE = 4, REPORT = 8, SELFTEST = 16, TRY = 32, FIX = 64 };

struct subcommand {
	const char *name;     /* NULL for the plain trace */
	const char *summary;  /* its line in the list of commands */
	enum command_bit bit; /* by which an option names it */
	const char *operands;
	const char *doc; /* as argp takes it: what follows \v comes after the options */
	int (*run)(struct arguments *arguments);
};

extern const struct subcommand trace_command, try_command, fix_command, top_command, serve_command,
	report_command, doctor_command, demo_command;

/* Whether a scope was given, as the commands that change sockets require. */
bool arguments_have_scope(const struct arguments *arguments);

/* Reads the values of options. Each ends the program as bad usage, quoting a wrong one. */
uint64_t value_time_us(const char *option, const char *value);
uint64_t value_number(const char *option, const char *value, uint64_t low, uint64_t high);
uint32_t value_buffer(const char *value);
void value_pids(struct scope *scope, char *list);

#define usage_fail(...) (log_error(__VA_ARGS__), exit(EXIT_USAGE))

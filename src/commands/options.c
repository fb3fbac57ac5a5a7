
#include <argp.h>

#include "commands/option_table.h"
#include "version.h"

#define MOST_ENTRIES 56
#define FIRST_KEY 0x100 /* of the options that have no letter */

struct parse {
	const struct subcommand *command;
	const struct subcommand *const *others;
	struct arguments *arguments;
};

static int key_of(const struct option_entry *entry)
{
	return entry->letter ? entry->letter : FIRST_KEY + (int)(entry - option_table);
}

static void option_set(const struct option_entry *entry, struct arguments *arguments, char *value)
{
	entry->set(entry->name, value, (char *)arguments + entry->offset);
}

static error_t on_argument(int key, char *value, struct argp_state *state)
{
	const struct parse *parse = state->input;
	struct arguments *arguments = parse->arguments;

	for (const struct option_entry *entry = option_table; entry->help; entry++) {
		if (entry->name && (entry->commands & parse->command->bit) &&
		    key_of(entry) == key) {
			option_set(entry, arguments, value);
			return 0;
		}
	}
	switch (key) {
	case ARGP_KEY_INIT:
		state->err_stream = NULL; /* getopt's own line is enough */
		return 0;
	case 'h':
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
		exit(EXIT_DONE);
	case 'V':
		puts("nagleprobe " NAGLEPROBE_VERSION);
		exit(EXIT_DONE);
	case ARGP_KEY_ARGS:
		if (parse->command->bit != REPORT)
			return ARGP_ERR_UNKNOWN;
		arguments->inputs = state->argv + state->next;
		arguments->input_count = state->argc - state->next;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* argp frees the text if it is another than it gave. */
static char *list_commands(int key, const char *text, void *input)
{
	const struct parse *parse = input;
	char *whole = NULL;
	size_t size;
	FILE *out = key == ARGP_KEY_HELP_POST_DOC && parse->others ? open_memstream(&whole, &size)
								   : NULL;

	if (!out)
		return (char *)text;
	fputs("Other commands, each with its own --help:\n", out);
	for (const struct subcommand *const *other = parse->others; *other; other++)
		fprintf(out, "  nagleprobe %-10s%s\n", (*other)->name, (*other)->summary);
	fprintf(out, "\n%s", text);
	fclose(out);
	return whole;
}

/* Also gives each option its default. */
static void options_gather(const struct parse *parse, struct argp_option options[MOST_ENTRIES])
{
	for (const struct option_entry *entry = option_table; entry->help; entry++) {
		if (entry->initial)
			option_set(entry, parse->arguments, (char *)entry->initial);
		if (entry->commands & parse->command->bit)
			*options++ = entry->name
					     ? (struct argp_option){ entry->name + strlen("--"),
								     key_of(entry), entry->value,
								     entry->is_optional *
									     OPTION_ARG_OPTIONAL,
								     .doc = entry->help }
					     : (struct argp_option){ .doc = entry->help };
	}
	*options++ = (struct argp_option){ "help", 'h', .doc = "Show this help", .group = -1 };
	*options = (struct argp_option){ "version", 'V', .doc = "Show the version" };
}

/* Cuts the arguments at "--" and returns what follows. */
static char **split_command(int *argc, char **argv)
{
	for (int i = 1; i < *argc; i++) {
		if (strcmp(argv[i], "--") != 0)
			continue;
		if (i + 1 == *argc)
			usage_fail("no COMMAND follows '--'; name one, or leave the '--' out");
		*argc = i;
		return argv + i + 1;
	}
	return NULL;
}

static void stack_decide(const struct subcommand *command, struct arguments *arguments)
{
	struct probe_config *probe = &arguments->session.probe;
	bool names_processes = probe->scope.pid_count || probe->command || probe->scope.cgroup ||
			       probe->scope.selects.comm_count;
	bool is_default =
		(command->bit & TRIAL) || ((command->bit & (TRACE | TOP)) && names_processes);

	if (arguments->stacks && arguments->no_stack)
		usage_fail("--stack and --no-stack rule each other out; give one");
	probe->stack = arguments->stacks || (is_default && !arguments->no_stack);
}

void options_parse(const struct subcommand *command, const struct subcommand *const *others,
		   int argc, char **argv, struct arguments *arguments)
{
	static char name[64];
	struct parse parse = { command, others, arguments };
	struct argp_option options[MOST_ENTRIES] = {};
	const struct argp argp = { options, on_argument, command->operands, command->doc,
				   .help_filter = list_commands };
	bool runs_command = command->bit & LIVE;
	int unparsed = argc;

	snprintf(name, sizeof(name), "nagleprobe%s%s", command->name ? " " : "",
		 command->name ?: "");
	argv[0] = name;
	options_gather(&parse, options);
	if (runs_command)
		arguments->session.probe.command = split_command(&argc, argv);
	if (argp_parse(&argp, argc, argv, ARGP_NO_HELP, &unparsed, &parse)) {
		fprintf(stderr, "Try '%s --help'.\n", name);
		exit(EXIT_USAGE);
	}
	stack_decide(command, arguments);
	if (unparsed < argc)
		usage_fail("'%s' is not expected here; %ssee '%s --help'", argv[unparsed],
			   runs_command ? "put -p before a process that is running, or '--' before "
					  "a COMMAND to start; or "
					: "",
			   name);
}


#include "commands/option_table.h"

static const struct subcommand *const commands[] = {
	&demo_command,	&try_command,	 &fix_command,	  &top_command,
	&serve_command, &report_command, &doctor_command, NULL,
};

/* Otherwise a map or an output file could take a closed standard stream's number, and its text. */
static void standard_streams_fill(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

int main(int argc, char **argv)
{
	static struct arguments arguments;

	if (argc < 1)
		return EXIT_USAGE;
	standard_streams_fill();
	for (const struct subcommand *const *command = commands; argc > 1 && *command; command++) {
		if (!strcmp(argv[1], (*command)->name)) {
			options_parse(*command, NULL, argc - 1, argv + 1, &arguments);
			return (*command)->run(&arguments);
		}
	}
	options_parse(&trace_command, commands, argc, argv, &arguments);
	return trace_command.run(&arguments);
}

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "util/util.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "top", top_main },	   { "serve", serve_main }, { "report", report_main },
	{ "doctor", doctor_main }, { "demo", demo_main },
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
	static char name[] = "nagleprobe";

	if (argc < 1)
		return EXIT_USAGE;
	standard_streams_fill();
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].run(argc - 1, argv + 1);
	}
	argv[0] = name;
	return trace_main(argc, argv);
}

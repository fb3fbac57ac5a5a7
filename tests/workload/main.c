/*
 * workload PLAN all [JOBS]    plays each line of PLAN, JOBS at a time, each end in its own process
 * workload PLAN client|server plays that end of the first line in this process
 *
 * A line is KEY=VALUE fields with tabs between them; docs/dev/testing.md has the keys and the
 * steps.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "workload.h"

static const char *field(const char *line, const char *key)
{
	size_t length = strlen(key);

	for (; *line; line += strlen(line) + 1)
		if (!strncmp(line, key, length) && line[length] == '=')
			return line + length + 1;
	return "";
}

static int number_field(const char *line, const char *key)
{
	return (int)strtol(field(line, key), NULL, 10);
}

/* The newline becomes the empty field that ends the list. */
static struct conversation conversation_parse(char *line)
{
	for (char *at = line; (at = strpbrk(at, "\t\n"));)
		*at++ = 0;
	return (struct conversation){
		.script = { field(line, "client"), field(line, "server") },
		.netns = { field(line, "client_netns"), field(line, "server_netns") },
		.address = { field(line, "address"), field(line, "listen") },
		.protocol = field(line, "protocol"),
		.congestion = field(line, "congestion"),
		.port = number_field(line, "port"),
		.client_port = number_field(line, "client_port"),
		.buffer = number_field(line, "buffer"),
		.fast_open = number_field(line, "fast_open"),
		.timeout_s = number_field(line, "timeout"),
		.quiet = number_field(line, "quiet"),
	};
}

static int end_play(const struct conversation *conversation, enum side side)
{
	int listener = -1;

	netns_enter(conversation->netns[side]);
	if (side == SERVER) {
		listener = socket_listen(conversation);
		announce("listening");
	}
	script_play(conversation, side, listener);
	return 0;
}

static int conversation_play(const struct conversation *conversation)
{
	int listener;
	pid_t client;

	netns_enter(conversation->netns[SERVER]);
	listener = socket_listen(conversation);
	client = child_fork();
	if (client == 0) {
		close(listener);
		_exit(end_play(conversation, CLIENT));
	}
	script_play(conversation, SERVER, listener);
	return child_wait(client);
}

static int plan_play(FILE *plan, long jobs)
{
	int running = 0, failed = 0;
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, plan) > 0) {
		struct conversation conversation = conversation_parse(line);

		if (running == jobs)
			failed |= child_wait(-1);
		else
			running++;
		if (child_fork() == 0)
			_exit(conversation_play(&conversation));
	}
	while (running--)
		failed |= child_wait(-1);
	free(line);
	return failed;
}

/* In memory, because a child's exit() would move the offset of a file that it shares with us. */
static FILE *plan_open(const char *path)
{
	FILE *file = fopen(path, "re");
	static char *text;
	size_t size = 0;

	if (!file || getdelim(&text, &size, 0, file) <= 0 || fclose(file) ||
	    !(file = fmemopen(text, strlen(text), "r")))
		err(1, "%s", path);
	return file;
}

static void process_prepare(void)
{
	struct rlimit files = { MAX_SOCKETS + 64, MAX_SOCKETS + 64 };
	sigset_t resume;

	/* Only a script with many sockets needs this, and it fails clearly enough without. */
	setrlimit(RLIMIT_NOFILE, &files);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&resume);
	sigaddset(&resume, SIGUSR1);
	sigprocmask(SIG_BLOCK, &resume, NULL);
}

int main(int argc, char **argv)
{
	struct conversation conversation;
	static char *line;
	size_t size = 0;
	FILE *plan;

	if (argc < 3)
		errx(2, "usage: workload PLAN all [JOBS] | workload PLAN client|server");
	plan = plan_open(argv[1]);
	process_prepare();
	if (!strcmp(argv[2], "all"))
		return plan_play(plan, argc > 3 ? strtol(argv[3], NULL, 10) : 1);
	if (getline(&line, &size, plan) <= 0)
		errx(1, "%s is empty", argv[1]);
	conversation = conversation_parse(line);
	return end_play(&conversation, strcmp(argv[2], "server") ? CLIENT : SERVER);
}

/* Runs a script: steps with semicolons between them, and blocks that run up to their `end`. */
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

struct step {
	const char *name;
	const char *argument;
};

struct block {
	struct end *end;
	const struct step *first, *stop;
};

static void block_run(const struct block *block);

pid_t child_fork(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

/* Returns 1 if the child failed. */
int child_wait(pid_t pid)
{
	int status;

	if (waitpid(pid, &status, 0) < 0)
		err(1, "waitpid");
	if (WIFSIGNALED(status))
		warnx("a child was ended by: %s", strsignal(WTERMSIG(status)));
	return status != 0;
}

static bool step_is(const struct step *step, const char *name)
{
	return !strcmp(step->name, name);
}

static bool step_opens_block(const struct step *step)
{
	return step_is(step, "repeat") || step_is(step, "each") || step_is(step, "fork") ||
	       step_is(step, "thread");
}

static const struct step *block_find_end(const struct step *opener, const struct step *stop)
{
	int depth = 0;

	for (const struct step *step = opener; step < stop; step++) {
		depth += step_opens_block(step) - step_is(step, "end");
		if (depth == 0)
			return step;
	}
	errx(2, "`%s` has no `end`", opener->name);
}

static void *thread_run(void *block)
{
	block_run(block);
	return NULL;
}

static void block_run_in_thread(struct block *block)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, thread_run, block);
	if (errno)
		err(1, "pthread_create");
	pthread_join(thread, NULL);
}

/* With an argument, the child gets that PID, provided nothing else forks in this PID namespace. */
static void block_run_in_child(const struct block *block, const char *wanted_pid)
{
	pid_t pid;

	log_flush(block->end);
	if (*wanted_pid) {
		FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "we");

		if (!last || fprintf(last, "%ld", strtol(wanted_pid, NULL, 10) - 1) < 0 ||
		    fclose(last))
			err(1, "ns_last_pid");
	}
	pid = child_fork();
	if (pid == 0) {
		block_run(block);
		log_flush(block->end);
		_exit(0);
	}
	if (child_wait(pid))
		exit(1);
}

static void block_enter(const struct step *opener, struct block *block)
{
	long count = strtol(opener->argument, NULL, 10);

	if (step_is(opener, "fork")) {
		block_run_in_child(block, opener->argument);
	} else if (step_is(opener, "thread")) {
		block_run_in_thread(block);
	} else if (step_is(opener, "repeat")) {
		while (count-- > 0)
			block_run(block);
	} else {
		if (count > MAX_SOCKETS)
			errx(2, "`each` takes at most %d sockets", MAX_SOCKETS);
		for (block->end->current = 0; block->end->current < count; block->end->current++)
			block_run(block);
		block->end->current = 0;
	}
}

static void block_run(const struct block *block)
{
	const struct step *step;

	for (step = block->first; step < block->stop && !block->end->peer_gone; step++) {
		if (step_opens_block(step)) {
			struct block inner = { block->end, step + 1,
					       block_find_end(step, block->stop) };

			block_enter(step, &inner);
			step = inner.stop;
		} else {
			step_run(block->end, step->name, step->argument);
		}
	}
}

static struct step *script_parse(char *text, struct step *step)
{
	for (char *words; (words = strsep(&text, ";"));) {
		words += strspn(words, " ");
		step->name = strsep(&words, " ");
		step->argument = words ? words : "";
		if (*step->name)
			step++;
	}
	return step;
}

void script_play(const struct conversation *conversation, enum side side, int listener)
{
	char *text = strdup(conversation->script[side]);
	struct step *steps = calloc(strlen(conversation->script[side]) + 1, sizeof(*steps));
	struct end *end = calloc(1, sizeof(*end));

	if (!text || !steps || !end)
		err(1, "memory");
	end->conversation = conversation;
	end->side = side;
	end->listener = listener;
	alarm(conversation->timeout_s);
	block_run(&(struct block){ end, steps, script_parse(text, steps) });
	if (end_fd(end) > 0)
		step_run(end, "close", "");
	log_flush(end);
	free(end->log);
	free(end);
	free(steps);
	free(text);
}

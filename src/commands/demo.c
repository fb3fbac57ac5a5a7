/* nagleprobe demo: a real stall and its four fixes, under the real probes, and then a trial. */

#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "commands/outputs.h"
#include "os/child.h"
#include "os/file.h"
#include "os/privilege.h"
#include "output/text/text.h"
#include "record/words.h"
#include "selftest/selftest.h"
#include "trial/trial.h"

#define WIDTH 80
#define TRIAL_HALF_US 1000000

static const char *const variant_titles[VARIANT_COUNT] = {
	[VARIANT_TWO_WRITES] = "two writes",
	[VARIANT_NODELAY] = "two writes, TCP_NODELAY on the client",
	[VARIANT_ONE_WRITE] = "one write",
	[VARIANT_WRITEV] = "one writev",
	[VARIANT_QUICKACK] = "two writes, TCP_QUICKACK before each server read",
};

static void print_showings(const struct selftest *test)
{
	printf("A client sends a %d-byte header and an %d-byte body, then waits for the reply.\n"
	       "It did so %d times in each of these ways, on loopback, traced with %s.\n\n",
	       EXCHANGE_HEADER_BYTES, EXCHANGE_BODY_BYTES, EXCHANGE_ROUNDS,
	       backend_names[test->backend]);
	printf("  %-48s  %17s  %6s\n", "SENT WITH", "MEDIAN ROUND TRIP", "STALLS");
	for (size_t variant = 0; variant < test->count; variant++) {
		const struct showing *showing = &test->showings[variant];

		printf("  %-48s  %17s  %6u\n", variant_titles[variant],
		       DURATION(showing->client.median_us), showing->stalls);
	}
}

static void print_finding(const struct selftest *test)
{
	struct finding finding;

	if (!findings_rank(test->findings, test->traced_us))
		return;
	findings_get(test->findings, 0, &finding);
	printf("\nThis is what nagleprobe reports for the first:\n\n");
	text_print_finding(stdout, &finding, TEXT_TIMELINE, WIDTH);
}

static int demo_report(const struct selftest *test)
{
	char problem[SELFTEST_PROBLEM_SIZE];

	print_showings(test);
	if (!selftest_passed(test, problem)) {
		fflush(stdout);
		log_error("%s", problem);
		return EXIT_FAILED;
	}
	print_finding(test);
	return EXIT_DONE;
}

static int trial_show(struct arguments *arguments)
{
	struct probe_config *probe = &arguments->session.probe;
	struct outputs outputs;
	pid_t client;

	if (!privilege_has(CAP_SYS_PTRACE)) {
		printf("\nWith CAP_SYS_PTRACE, the demo would end with a trial of the fix.\n");
		return output_close(stdout, NULL, 0);
	}
	client = fork();
	if (!client) {
		int error = loopback_enter();

		privilege_drop((struct privilege_needs){ 0 });
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!error)
			exchange_repeat();
		_exit(EXIT_FAILED);
	}
	printf("\nAnd this is `nagleprobe try`, which cures the first from outside while it "
	       "runs:\n\n");
	probe->scope = (struct scope){ .pids = { client }, .pid_count = 1 };
	probe->trial = true;
	arguments->session.stop.duration_us = TRIAL_HALF_US;
	if (!outputs_open_live(&outputs, arguments))
		return EXIT_FAILED;
	return outputs_feed(&outputs, trial_open(&arguments->session,
						 &(struct trial_options){ .said = stdout }));
}

/* A trace gives up its privileges, so the trial waits in a process that was forked before. */
static int demo(struct arguments *arguments)
{
	struct selftest test;
	struct child trial;
	int status;

	if (!child_fork(&trial))
		return EXIT_FAILED;
	if (!trial.pid)
		_exit(child_await(&trial) ? trial_show(arguments) : EXIT_DONE);
	status = selftest_run(&test, &arguments->session, VARIANT_COUNT) ? demo_report(&test)
									 : EXIT_FAILED;
	selftest_free(&test);
	if (!status && !fflush(stdout))
		child_release(&trial);
	if (child_finish(&trial) || status)
		return EXIT_FAILED;
	printf("\nNow try it on a slow program: sudo nagleprobe -p PID\n");
	return output_close(stdout, NULL, 0);
}

const struct subcommand demo_command = {
	.name = "demo",
	.summary = "trace a built-in stalling exchange, then its fixes",
	.bit = SELFTEST,
	.doc = "Trace a built-in exchange that stalls, then the same with each of four fixes. Then "
	       "cure it from outside, as `try` does.\v"
	       "Only its own processes are traced, on loopback. The exit status is 1 if the probes "
	       "did not see what the client measured.\n\n"
	       "Example:\n  sudo nagleprobe demo",
	.run = demo,
};

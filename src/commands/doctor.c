/* nagleprobe doctor: what this kernel and these privileges allow, and what to change. */
#include <stdio.h>
#include <unistd.h>

#include "analysis/words.h"
#include "cli/options.h"
#include "commands/commands.h"
#include "output/file.h"
#include "selftest/checklist.h"
#include "selftest/checks.h"
#include "selftest/selftest.h"
#include "util/util.h"

static const struct argp_child children[] = { { .argp = &kernel_argp }, { 0 } };

/* With no parser of its own, argp hands the input to the first child. */
static const struct argp doctor_argp = {
	.doc = "Check what this kernel and these privileges allow, and say what to change.\v"
	       "It tries each back end, then provokes a stall between two processes of its own and "
	       "checks that the probes see it. It changes no setting. The exit status is 0 if "
	       "tracing works here, and otherwise 1.\n\n"
	       "Example:\n  sudo nagleprobe doctor",
	.children = children,
};

static bool backend_try(struct probe_config config, enum backend backend)
{
	const char *name = backend_names[backend];
	enum grade if_refused = config.backend == backend ? GRADE_FAIL : GRADE_NOTE;
	char problem[PROBE_PROBLEM_SIZE];
	struct probe *probe;

	config.backend = backend;
	config.scope = (struct scope){ .pids = { getpid() }, .pid_count = 1 };
	probe = probe_open(&config, problem);
	if (!probe) {
		checklist_print(if_refused, name, "%s", problem);
		return false;
	}
	if (*probe_missing(probe))
		checklist_print(GRADE_NOTE, name, "attaches, but %s", probe_missing(probe));
	else
		checklist_print(GRADE_OK, name, "attaches");
	probe_close(probe);
	return true;
}

/* Returns the one that a trace would use, or BACKEND_AUTO if none attaches. */
static enum backend backends_try(const struct probe_config *config)
{
	enum backend best = BACKEND_AUTO;

	for (enum backend backend = BACKEND_AUTO + 1; backend < BACKEND_COUNT; backend++)
		if ((config->backend == BACKEND_AUTO || config->backend == backend) &&
		    backend_try(*config, backend) && best == BACKEND_AUTO)
			best = backend;
	return best;
}

static bool stall_provoke(const struct session_config *config)
{
	char problem[SELFTEST_PROBLEM_SIZE] = "could not be run";
	char time[DURATION_SIZE];
	struct selftest test;
	const struct trial *trial = &test.trials[VARIANT_TWO_WRITES];
	bool passed = selftest_run(&test, config, 1) && selftest_passed(&test, problem);

	if (passed)
		checklist_print(GRADE_OK, "Real stall", "seen: %u on loopback, of %s on average",
				trial->stalls,
				words_duration(trial->stalled_us / trial->stalls, time));
	else
		checklist_print(GRADE_FAIL, "Real stall", "%s", problem);
	selftest_free(&test);
	return passed;
}

static bool tracing_check(struct session_config *config, bool allowed)
{
	if (!allowed) {
		checklist_print(GRADE_NOTE, "Back ends", "not tried, because of the failure above");
		return false;
	}
	config->probe.backend = backends_try(&config->probe);
	if (config->probe.backend == BACKEND_AUTO) {
		checklist_print(GRADE_FAIL, "Real stall", "not tried, since no back end attached");
		return false;
	}
	return stall_provoke(config);
}

int doctor_main(int argc, char **argv)
{
	struct session_config config;
	bool allowed, works;

	options_defaults(&config);
	options_parse(&doctor_argp, argc, argv, &config, NULL);
	allowed = checks_host(config.probe.btf_path);
	checks_ack_settings();
	works = tracing_check(&config, allowed);
	if (works)
		printf("\nTracing works here, with %s.\n", backend_names[config.probe.backend]);
	else
		printf("\nTracing does not work here yet: see FAIL above.\n");
	return output_close(stdout, NULL, 0) == EXIT_DONE && works ? EXIT_DONE : EXIT_FAILED;
}

/* nagleprobe doctor: what this kernel and these privileges allow, and what to change. */

#include "commands/commands.h"
#include "fix/survey.h"
#include "os/file.h"
#include "record/words.h"
#include "selftest/checklist.h"
#include "selftest/selftest.h"

/* The problem is worded for a trace with --backend, and only its middle is news here. */
static const char *problem_trim(char *problem)
{
	static const char opening[] = "back end ";
	char *advice = strstr(problem, ". Try --backend"), *middle = strstr(problem, opening);

	if (!advice || !middle)
		return problem;
	*advice = '\0';
	return middle + strlen(opening);
}

static bool backend_try(struct probe_config config, enum backend backend)
{
	const char *name = backend_names[backend];
	bool is_required = config.backend == backend;
	char problem[PROBE_PROBLEM_SIZE];
	struct probe *probe;

	if (!is_required && backend_hazard(&config, backend)) {
		checklist_print(GRADE_NOTE, name, "not used: %s", backend_hazard(&config, backend));
		return false;
	}
	config.backend = backend;
	config.scope = (struct scope){ .pids = { getpid() }, .pid_count = 1 };
	probe = probe_open(&config, problem);
	if (!probe) {
		if (is_required)
			checklist_print(GRADE_FAIL, name, "%s", problem);
		else
			checklist_print(GRADE_NOTE, name, "%s", problem_trim(problem));
		return false;
	}
	if (*probe_missing(probe))
		checklist_print(GRADE_NOTE, name, "attaches, but can't show: %s",
				probe_missing(probe));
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
	struct selftest test;
	const struct showing *showing = &test.showings[VARIANT_TWO_WRITES];
	bool passed = selftest_run(&test, config, 1) && selftest_passed(&test, problem);

	if (passed)
		checklist_print(GRADE_OK, "Real stall", "seen: %u on loopback, of %s on average",
				showing->stalls, DURATION(showing->stalled_us / showing->stalls));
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
		checklist_print(GRADE_FAIL, "Real stall",
				"Not tried, since no back end attached. One is enough: see each "
				"reason above, and the kernels in nagleprobe(8).");
		return false;
	}
	return stall_provoke(config);
}

static void rule_print(struct sink *sink UNUSED, const struct record *record)
{
	checklist_print(record->rule.in_force ? GRADE_OK : GRADE_NOTE, "Fix", "%s",
			WORDS(rule, &record->rule));
}

static int doctor(struct arguments *arguments)
{
	struct session_config config = arguments->session;
	char problem[RULE_TEXT_SIZE];
	bool allowed, works;

	allowed = checks_host(config.probe.btf_path);
	checks_ack_settings();
	if (!survey_all(&(struct sink){ .put = rule_print }, problem))
		checklist_print(GRADE_NOTE, "Fix", "%s", problem);
	works = tracing_check(&config, allowed);
	if (works)
		printf("\nTracing works here, with %s.\n", backend_names[config.probe.backend]);
	else
		printf("\nTracing does not work here yet: see FAIL above.\n");
	return output_close(stdout, NULL, 0) == EXIT_DONE && works ? EXIT_DONE : EXIT_FAILED;
}

const struct subcommand doctor_command = {
	.name = "doctor",
	.summary = "what this kernel and these privileges allow",
	.bit = SELFTEST,
	.doc = "Check what this kernel and these privileges allow, and say what to change.\v"
	       "It tries each back end, then provokes a stall between two processes of its own and "
	       "checks that the probes see it. It changes no setting. The exit status is 0 if "
	       "tracing works here, and otherwise 1.\n\n"
	       "Example:\n  sudo nagleprobe doctor",
	.run = doctor,
};

/* nagleprobe fix: a cure that lasts, from outside. */

#include "commands/outputs.h"
#include "fix/change.h"
#include "fix/maker.h"
#include "fix/survey.h"
#include "live/census.h"
#include "os/file.h"
#include "output/sinks.h"
#include "record/words.h"
#include "trial/trial.h"

static void rule_print(struct sink *sink, const struct record *record)
{
	fprintf(container_of(sink, struct file_sink, sink)->stream, "%s\n",
		WORDS(rule, &record->rule));
}

static int list(const struct arguments *arguments)
{
	char problem[RULE_TEXT_SIZE], *text = NULL;
	size_t length = 0;
	FILE *lines = must(open_memstream(&text, &length)), *out = output_open(arguments->output);
	struct sink *sink = arguments->json
				    ? json_sink_new(lines)
				    : file_sink_new(sizeof(struct file_sink), lines, rule_print);
	bool is_whole = survey_all(sink, problem);

	sink_free(sink);
	fclose(lines);
	if (!is_whole)
		log_error("%s", problem);
	if (out) {
		output_truncate(out);
		fputs(length || !is_whole || arguments->json ? text : "There are no rules.\n", out);
	}
	free(text);
	return !out || output_close(out, arguments->output, 0) || !is_whole ? EXIT_FAILED
									    : EXIT_DONE;
}

static int add(const struct arguments *arguments)
{
	const struct scope *scope = &arguments->session.probe.scope;
	struct rule rule = { .selects = scope->selects, .roles = arguments->roles };
	char name[ITEM_SIZE] = "", near[NEAR_NAMES_SIZE];
	static struct rules rules;
	const char *problem;

	snprintf(rule.in, sizeof(rule.in), "%s", arguments->in ?: "");
	problem = rule_complete(&rule);
	if (rule.selects.comm_count &&
	    strchr(selection_item(&rule.selects, LISTED_COMMS, 0, name), '/'))
		problem = "--comm takes a process's name, as 'ps -o comm' shows it, and not a path";
	if (scope->pid_count || scope->cgroup || scope->netns || arguments->session.probe.command)
		problem = "a rule outlives any process, cgroup or namespace, and can't name one";
	if (problem)
		usage_fail("%s; give --add --port N [--in PLACE] [--comm NAME] [--peer ADDR]",
			   problem);
	if (*name && !comm_is_running(&rule.selects, near))
		log_warning("no process is named '%s' now%s%s", name, *near ? "; near names: " : "",
			    near);
	rules_add(&rules, &rule);
	return change_add(&rules, arguments->dry_run, stdout);
}

static int try_and_add(struct arguments *arguments)
{
	struct maker maker = { &arguments->session.probe.scope.selects,
			       .dry_run = arguments->dry_run };
	struct trial_options options = { stderr, .dry_run = arguments->dry_run, .cured = maker_take,
					 .context = &maker };
	struct outputs outputs;
	int status = EXIT_FAILED;

	arguments->session.probe.trial = true;
	if (!change_is_possible() || !maker_start(&maker, arguments->json ? stderr : stdout))
		return EXIT_FAILED;
	if (outputs_open_live(&outputs, arguments))
		status = outputs_feed(&outputs, trial_open(&arguments->session, &options));
	if (!status && !maker.rules->count) {
		fputs(outputs.has_stalled ? "No rule was made, as nothing was cured that a rule "
					    "could keep so.\n"
					  : "No rule was made, as nothing stalled.\n",
		      stderr);
		status = outputs.has_stalled && !arguments->dry_run ? EXIT_FAILED : EXIT_DONE;
	}
	return maker_finish(&maker) ?: status;
}

static int fix(struct arguments *arguments)
{
	bool has_scope = arguments_have_scope(arguments);
	int status;

	if ((has_scope || arguments->add) + arguments->list + arguments->restore +
		    !!arguments->undo !=
	    1)
		usage_fail("fix needs one of: a scope such as -p PID, --add, --list, --undo or "
			   "--restore");
	if ((arguments->roles || arguments->in) && !arguments->add)
		usage_fail("--role and --in go with --add; a trial finds them itself");
	if (arguments->list)
		return list(arguments);
	if (has_scope && !arguments->add)
		return try_and_add(arguments);
	if (arguments->json || arguments->output)
		usage_fail("--json and -o go with a trial or with --list");
	status = arguments->add	   ? add(arguments)
		 : arguments->undo ? change_undo(arguments->undo, arguments->dry_run, stdout)
				   : change_restore(arguments->dry_run, stdout);
	return output_close(stdout, NULL, 0) ?: status;
}

const struct subcommand fix_command = {
	.name = "fix",
	.summary = "make a cure last, from outside",
	.bit = FIX,
	.operands = "SCOPE [-- COMMAND...]\n--add --port N [--in PLACE] [--comm NAME] [--peer "
		    "ADDR]\n--list | --undo ID|all | --restore",
	.doc = "Run a trial, and make a lasting rule of each finding that it cured: the kernel "
	       "then sets TCP_NODELAY on that program's connections to that service.\v"
	       "A rule needs no daemon, and outlasts restarts; with the package, reboots too. It "
	       "needs root, Linux 6.1 and cgroup v2. The exit status is 1 if something stalled and "
	       "no rule was made.\n\n"
	       "Examples:\n  sudo nagleprobe fix -p 4121\n  sudo nagleprobe fix --add --port 6379 "
	       "--comm worker",
	.run = fix,
};

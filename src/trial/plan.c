#include "trial/plan.h"

#include "live/census.h"
#include "record/words.h"

void plan_line(const struct plan *plan, const char *line)
{
	/* Over the line of progress. */
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	fprintf(plan->options.said, "%s\n", SAFE(line));
	fflush(plan->options.said);
}

const char *plan_rule_objection(const struct subject *subject)
{
	if (subject->clears)
		return "the program clears TCP_NODELAY itself, which would undo a rule. Take out "
		       "that call, or the setting behind it";
	if (subject->is_mixed)
		return "it also streams to that service, which a rule would slow. 'nagleprobe try "
		       "--keep' changes only the connections that stall";
	if (subject->many_ports)
		return "its service has no fixed port for a rule to match. 'nagleprobe try --keep' "
		       "changes the connections that are open";
	return NULL;
}

static const char *objection_to(struct plan *plan, const struct finding *finding)
{
	const struct subject *subject = subjects_find(&plan->subjects, finding);

	if (words_objection(finding))
		return words_objection(finding);
	if (subject && subject->is_mixed && !subject->has_curable)
		return "the connections that stalled are streams, or their holds mostly harmless";
	if (plan->options.keep && finding->impact != IMPACT_BLOCKING)
		return "it is not known to cost any time; try it without --keep first";
	if (plan->options.cured && subject && plan_rule_objection(subject))
		return plan_rule_objection(subject);
	return subjects_try(&plan->subjects, finding)
		       ? NULL
		       : "one trial takes no more findings; narrow the scope";
}

static void finding_consider(struct plan *plan, const struct finding *finding)
{
	const char *objection = objection_to(plan, finding), *extent = "";
	const char *who = WORDS(finding, finding);

	if (objection) {
		plan_say(plan, "Not touching %s: %s.", who, objection);
		return;
	}
	if (subjects_find(&plan->subjects, finding)->is_mixed)
		extent = " It also streams there, so only the connections that stalled get it.";
	else if (plan->keeps_listeners && finding->role == ROLE_SERVER)
		extent = " At the end, its listener gets it too.";
	plan_say(plan, "%s set TCP_NODELAY for %s: %s.%s", plan->options.dry_run ? "Would" : "Will",
		 who, WORDS(stalls, finding), extent);
	for (size_t i = 0; i < FINDING_PIDS && finding->pids[i]; i++) {
		plan->trial_of[plan->pid_count] = plan->subjects.tried_count - 1;
		plan->pids[plan->pid_count++] = finding->pids[i];
	}
}

static void finding_pass_on(const struct plan *plan, const struct finding *finding)
{
	const char *who = WORDS(finding, finding);

	if (words_objection(finding))
		plan_say(plan, "Not touching %s: %s.", who, words_objection(finding));
	else
		plan_say(plan,
			 "Not touching %s: it is not a process that you named. This names it: %s%s",
			 who, WORDS(command, finding, plan->options.cured ? "fix" : "try"),
			 plan->options.keep ? " --keep" : "");
}

void plan_make(struct plan *plan, struct findings *named, struct findings *unnamed,
	       uint64_t half_us)
{
	struct finding finding;

	subjects_settle(&plan->subjects);
	for (size_t rank = 0, count = findings_rank(named, half_us); rank < count; rank++) {
		findings_get(named, rank, &finding);
		finding_consider(plan, &finding);
	}
	for (size_t rank = 0, count = findings_rank(unnamed, half_us); rank < count; rank++) {
		findings_get(unnamed, rank, &finding);
		census_name(&finding);
		finding_pass_on(plan, &finding);
	}
}

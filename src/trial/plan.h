/* Which findings of a trial's first half are tried in the second, and why the others are not. */
#pragma once

#include "trial/subjects.h"

#define PLAN_PIDS (MOST_TRIALS * FINDING_PIDS)

struct trial_options {
	FILE *said; /* is told what is changed */
	bool keep;
	bool dry_run; /* stop after the plan */
	/* Set for `fix`: hears of each cure that a rule can make last, or in a dry run could. */
	void (*cured)(void *context, const struct subject *subject);
	void *context;
};

/* Starts as zero but for the first two. */
struct plan {
	struct trial_options options;
	bool keeps_listeners;
	struct subjects subjects;
	size_t pid_count;
	uint32_t pids[PLAN_PIDS + 1];
	uint8_t trial_of[PLAN_PIDS];
};

void plan_line(const struct plan *plan, const char *line);
#define plan_say(plan, ...) plan_line(plan, FORMAT(__VA_ARGS__))

/* `unnamed` has the stalls of processes that the scope reaches but does not name. */
void plan_make(struct plan *plan, struct findings *named, struct findings *unnamed,
	       uint64_t half_us);

/* Why a rule must not be made of it, even if it is cured; or NULL. */
const char *plan_rule_objection(const struct subject *subject);

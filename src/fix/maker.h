/*
 * Makes rules of what a trial cured. A trace gives up its privileges, so this waits in a process
 * that was forked before.
 */
#pragma once

#include "fix/rule.h"
#include "os/child.h"
#include "trial/plan.h"

struct maker {
	const struct np_selection *scope;
	bool dry_run;
	struct child child;
	struct rules *rules; /* shared with the child */
};

/* Needs the first two members. False after a message. */
bool maker_start(struct maker *maker, FILE *said);

/* For a trial's `cured`. */
void maker_take(void *context, const struct subject *subject);

/* Makes the rules that it took, and returns an exit status. */
int maker_finish(struct maker *maker);

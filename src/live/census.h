/* The processes that run now: from what a user calls them to their PIDs, and back. */
#pragma once

#include "live/probe/config.h"
#include "record/finding.h"

/*
 * Adds the processes of a name, a unit, a ":PORT" or a container's id, but for those that descend
 * from another of them. Says what it found, or why it returns false.
 */
bool census_find(const char *word, struct scope *scope);

/* Whether a running process is in the scope. With only ports or peers for one, any process is. */
bool census_has(const struct scope *scope, pid_t pid);

/* Sets its `target`, if a unit, a container or a parent stands for its processes and no others. */
void census_name(struct finding *finding);

/* The processes that run now: from what a user calls them to their PIDs, and back. */
#pragma once

#include "live/probe/config.h"
#include "record/finding.h"
#include "record/selection.h"

/*
 * Adds the processes of a name, a unit, a ":PORT" or a container's id, but for those that descend
 * from another of them. Says what it found, or why it returns false.
 */
bool census_find(const char *word, struct scope *scope);

/* Whether a running process is in the scope. With only ports or peers for one, any process is. */
bool census_has(const struct scope *scope, pid_t pid);

/* Sets its `target`, if a unit, a container or a parent stands for its processes and no others. */
void census_name(struct finding *finding);

/* Helps with a --comm that names no process. */
#define NEAR_NAMES_SIZE 256

/* True if a running process or thread is selected. If not, lists the names most like those asked
 * for. */
bool comm_is_running(const struct np_selection *selection, char near[NEAR_NAMES_SIZE]);

/* Adds `name` to the list if it is like the one that was wanted. */
void near_names_add(char near[NEAR_NAMES_SIZE], const char *wanted, const char *name);

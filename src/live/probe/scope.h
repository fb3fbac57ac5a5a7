/* Turns the paths and names of a scope into the numbers that the kernel side compares. */
#pragma once

#include "live/probe/config.h"

bool scope_resolve(const struct scope *scope, struct np_config *settings,
		   char problem[PROBE_PROBLEM_SIZE]);

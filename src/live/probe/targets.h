/* Marks the processes of -p and the descendants that they have now. The kernel marks later ones. */
#pragma once

#include "live/probe/config.h"

bool targets_mark(const struct scope *scope, int map_fd, char problem[PROBE_PROBLEM_SIZE]);

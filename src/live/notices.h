/* What a live trace says about itself. */
#pragma once

#include "live/probe/probe.h"

#define SCOPE_TEXT_SIZE 512

/*
 * Checks that the processes of -p exist, puts a thread's process in its place, and describes the
 * scope. Returns false after a message.
 */
bool scope_examine(struct scope *scope, char **command, char text[SCOPE_TEXT_SIZE]);

/* Warns of each count that has grown since `warned`, and brings that up to date. */
void warn_of_gaps(const struct probe_health *health, struct probe_health *warned);

/*
 * Changes the rules: in the kernel, in their file, and on the sockets that are open. Each of these
 * tells `said` what it did, or in a dry run would do, and returns an exit status.
 */
#pragma once

#include "fix/rule.h"

/* Whether a rule could be added now. If not, says why. Changes nothing. */
bool change_is_possible(void);

int change_add(const struct rules *added, bool dry_run, FILE *said);

/* `id` is as it was given, or "all". */
int change_undo(const char *id, bool dry_run, FILE *said);
int change_restore(bool dry_run, FILE *said);

/* Compares the findings of a run with those of an earlier one. */
#pragma once

#include "findings/findings.h"

struct baseline;

/* Takes over the earlier run's findings. */
struct baseline *baseline_new(struct findings *findings);
void baseline_free(struct baseline *baseline);

/* Sets the status of a finding of this run and of its sites, and its figures before. */
void baseline_mark(struct baseline *baseline, struct finding *finding, struct summary *summary);

/*
 * Once all are marked: fills in the next finding that has gone, and returns false after the last.
 * `min_us` is the shortest stall that this run could show.
 */
bool baseline_next_gone(struct baseline *baseline, const struct findings *now, uint64_t min_us,
			struct finding *finding, struct summary *summary);

/* Builds the timeline of one round. */
#pragma once

#include "record/model.h"

static inline bool step_changes_mode(const struct step *step)
{
	return step->kind == STEP_MODE || step->kind == STEP_PINGPONG;
}

/* Keeps the round in order of time, and steps of the same time in the order they were added. */
void round_insert(struct round *round, struct step step);
void round_rebase(struct round *round, int64_t origin, int64_t per_us);

/*
 * Adds the writer's steps, which the stall itself tells, and times the round from its first write.
 * If the round is empty, the peer's steps are drawn from the stall too.
 */
void round_complete(struct round *round, const struct stall *stall);

/* Equal for rounds in which the ACK mode changed in the same ways. */
uint64_t round_shape(const struct round *round);

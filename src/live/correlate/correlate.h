/* Joins the events of a connection's two ends, and turns them into records. No I/O and no clock. */
#pragma once

#include "live/correlate/emit.h"

struct correlator;

struct correlator *correlator_new(const struct correlator_config *config);
void correlator_free(struct correlator *correlator);

/* What to add to an event's time to get nanoseconds since the Unix epoch. */
void correlator_set_epoch(struct correlator *correlator, int64_t offset_ns);

void correlator_add(struct correlator *correlator, const struct np_header *event);

const struct emitter *correlator_emitter(const struct correlator *correlator);

/* Takes over `stack`, which may be NULL. */
void correlator_add_stack(struct correlator *correlator, const struct np_header *event,
			  bool previous, struct stack *stack);

/*
 * Sends, in order, the records that are complete or have waited long enough for the other end.
 * Returns whether any still wait.
 */
bool correlator_advance(struct correlator *correlator, uint64_t now_ns);

/* Sends all that is left, and the exchanges unless some went uncounted. Returns their sum. */
uint64_t correlator_finish(struct correlator *correlator, bool counts_are_whole);

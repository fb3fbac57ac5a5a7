#include "record/round.h"

void round_insert(struct round *round, struct step step)
{
	size_t at = round->count;

	if (at == ROUND_STEPS)
		return;
	for (; at && round->steps[at - 1].at_us > step.at_us; at--)
		round->steps[at] = round->steps[at - 1];
	round->steps[at] = step;
	round->count++;
}

void round_rebase(struct round *round, int64_t origin, int64_t per_us)
{
	for (size_t i = 0; i < round->count; i++)
		round->steps[i].at_us = (round->steps[i].at_us - origin) / per_us;
}

static void add_step(struct round *round, int64_t at_us, enum side side, enum step_kind kind,
		     uint32_t bytes)
{
	round_insert(round, (struct step){ .at_us = at_us,
					   .kind = kind,
					   .side = side,
					   .bytes = bytes,
					   .evidence = EVIDENCE_OBSERVED });
}

static void add_peer_steps_of_stall(struct round *round, const struct stall *stall)
{
	int64_t end_us = (int64_t)stall->held_us, one_way_us = stall->min_rtt_us / 2;
	int64_t arrival_us = one_way_us - stall->ahead_us;
	size_t first = round->count;

	if (stall->cause == CAUSE_DELAYED_ACK || (stall->peer && stall->peer->ack_delay_us)) {
		add_step(round, arrival_us, SIDE_PEER, STEP_ACK_PUT_OFF, 0);
		if (stall->released_by == NP_RELEASED_ACK)
			add_step(round, MAX(end_us - one_way_us, arrival_us), SIDE_PEER, STEP_TIMER,
				 0);
	}
	if (stall->released_by == NP_RELEASED_ACK)
		add_step(round, MAX(end_us - one_way_us, arrival_us), SIDE_PEER, STEP_ACK, 0);
	for (size_t i = first; i < round->count; i++)
		if (round->steps[i].kind != STEP_ACK)
			round->steps[i].evidence = stall->evidence;
}

void round_complete(struct round *round, const struct stall *stall)
{
	int64_t origin_us = stall->ahead_bytes ? -(int64_t)stall->ahead_us : 0;
	struct round peer = *round;

	if (!peer.count)
		add_peer_steps_of_stall(&peer, stall);
	round->count = 0;
	if (stall->one_call)
		add_step(round, origin_us, SIDE_WRITER, STEP_WRITE, stall->write_bytes[0]);
	else if (stall->ahead_bytes && stall->previous_write_bytes)
		add_step(round, origin_us, SIDE_WRITER, STEP_WRITE, stall->previous_write_bytes);
	if (stall->ahead_bytes)
		add_step(round, origin_us, SIDE_WRITER, STEP_SEGMENT, stall->ahead_bytes);
	round_insert(round, (struct step){ .kind = STEP_HOLD,
					   .bytes = stall->bytes,
					   .evidence = stall->upper_bound ? EVIDENCE_INFERRED
									  : EVIDENCE_OBSERVED });
	for (size_t i = 0; i < peer.count; i++)
		round_insert(round, peer.steps[i]);
	if (stall->released_by != NP_RELEASED_NONE && stall->released_by != NP_RELEASED_DISCARDED)
		add_step(round, (int64_t)stall->held_us, SIDE_WRITER, STEP_RELEASE, stall->bytes);
	round_rebase(round, origin_us, 1);
}

uint64_t round_shape(const struct round *round)
{
	uint64_t shape = 0;

	for (size_t i = 0; i < round->count; i++) {
		const struct step *step = &round->steps[i];

		if (step_changes_mode(step))
			shape = shape * 1021 + (uint64_t)step->kind * REASON_COUNT + step->reason;
	}
	return shape;
}

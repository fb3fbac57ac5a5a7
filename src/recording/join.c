#include "recording/join.h"

#include "record/impact.h"

/* Two tracers on one host read one clock, but each ties it to the calendar at its own start. */

static uint8_t stall_detail(const struct stall *stall)
{
	if (stall->frames[0])
		return 0;
	return 1 << 5 | !stall->upper_bound << 4 | (stall->evidence == EVIDENCE_OBSERVED) << 3 |
	       !!stall->peer << 2 | !!stall->round << 1 | !!stall->stack;
}

static uint32_t ports_of(const struct endpoint *sender, const struct endpoint *receiver)
{
	return (uint32_t)sender->port << 16 | receiver->port;
}

bool join_key_make(const struct record *record, struct join_origin origin, struct join_key *key)
{
	*key = (struct join_key){
		.type = record->type, .time_us = record->time_us, .detail = 1, .origin = origin
	};
	switch (record->type) {
	case RECORD_STALL:
		key->id = record->stall.connection.id;
		key->seq = record->stall.seq;
		key->detail = stall_detail(&record->stall);
		key->ports =
			ports_of(&record->stall.connection.local, &record->stall.connection.remote);
		break;
	case RECORD_SUSPECTED_STALL:
	case RECORD_ACK_WAIT:
		key->id = id_of_peer(record->suspect.connection.id);
		key->seq = record->suspect.seq;
		key->detail = !record->suspect.frames[0];
		key->ports = ports_of(&record->suspect.connection.remote,
				      &record->suspect.connection.local);
		break;
	case RECORD_TRAFFIC:
		key->id = record->traffic.connection.id;
		break;
	case RECORD_OTHER_WAIT:
		key->id = record->other_wait.connection.id;
		key->seq = record->other_wait.kind;
		break;
	case RECORD_REQUEST:
		key->id = record->request.connection.id;
		key->seq = record->request.service.port;
		break;
	default:
		break;
	}
	/* A capture that missed the handshake goes by the ports, until the store finds its id. */
	if (!key->detail && !key->id.send && !key->id.recv)
		key->id.recv = key->ports;
	return key->id.send || key->id.recv;
}

static bool same_bytes(const struct join_key *a, const struct join_key *b)
{
	return a->id.send == b->id.send && a->id.recv == b->id.recv && a->seq == b->seq;
}

_Static_assert(RECORD_STALL < RECORD_SUSPECTED_STALL, "a stall must sort before its receiver");

static bool is_copy(const struct join_key *a, const struct join_key *b)
{
	if (!same_bytes(a, b) || a->type != b->type || a->origin.run == b->origin.run)
		return false;
	return !a->detail || !b->detail ||
	       (a->origin.host == b->origin.host &&
		llabs(a->time_us - b->time_us) <= SAME_MOMENT_US);
}

static void act(struct join *join, enum join_verb verb, uint64_t row, uint64_t partner)
{
	join->act(join, &(struct join_action){ .row = row, .partner = partner, .verb = verb });
}

/* The pending key has no more copies. The nth receiver's record goes with the nth stall. */
static void settle(struct join *join)
{
	uint64_t row = join->pending.origin.row;

	if (join->pending.type == RECORD_STALL && join->stall_count < JOIN_WRAPS)
		join->stalls[join->stall_count++] = row;
	if (join->pending.type == RECORD_ACK_WAIT && join->inferred) {
		act(join, JOIN_DROP_MATCH, join->inferred, 0);
		join->inferred = 0;
	}
	if (join->pending.type != RECORD_SUSPECTED_STALL || !join->stall_count) {
		join->inferred = join->pending.detail ? join->inferred : row;
		return;
	}
	act(join, JOIN_DROP_MATCH, row, 0);
	/* A capture saw no timer, and so has nothing to add. */
	if (join->pending.detail && join->merged < join->stall_count) {
		act(join, JOIN_MERGE, join->stalls[join->merged++], row);
		join->inferred = 0;
	}
}

void join_add(struct join *join, const struct join_key *key)
{
	if (join->has_pending && is_copy(&join->pending, key)) {
		bool better = key->detail > join->pending.detail;

		act(join, JOIN_DROP_COPY, (better ? &join->pending : key)->origin.row, 0);
		if (better)
			join->pending = *key;
		return;
	}
	if (join->has_pending) {
		settle(join);
		if (!same_bytes(&join->pending, key))
			join->inferred = join->stall_count = join->merged = 0;
	}
	join->pending = *key;
	join->has_pending = true;
}

void join_finish(struct join *join)
{
	if (join->has_pending)
		settle(join);
	join->has_pending = false;
	join->inferred = join->stall_count = join->merged = 0;
}

/*
 * The receiver saw the bytes come one round trip after its timer. That explains a wait for an ACK;
 * but where there was a loss or a reply too, only if the timer took most of the time.
 */
static bool timer_explains(const struct stall *stall, const struct peer *receiver)
{
	if (stall->held_by != NP_HELD_NAGLE || stall->released_by != NP_RELEASED_ACK)
		return false;
	if (stall->cause == CAUSE_LOSS || stall->cause == CAUSE_LATE_REPLY)
		return 2 * ((uint64_t)receiver->ack_delay_us + stall->min_rtt_us) >= stall->held_us;
	return true;
}

/* False if the round has no timer to confirm. */
static bool confirm_timer(struct round *round)
{
	bool fired = false;

	for (size_t i = 0; i < round->count; i++) {
		struct step *step = &round->steps[i];

		fired |= step->kind == STEP_TIMER;
		if (step->kind == STEP_TIMER || step->kind == STEP_ACK_PUT_OFF)
			step->evidence = EVIDENCE_OBSERVED;
	}
	return fired;
}

void join_merge(struct stall *stall, const struct peer *receiver, struct join_room *room)
{
	bool confirms = stall->evidence == EVIDENCE_INFERRED && timer_explains(stall, receiver);

	if (!confirms && stall->peer && stall->peer->process.comm[0])
		return;
	room->peer = *receiver;
	stall->peer = &room->peer;
	if (confirms) {
		stall->cause = CAUSE_DELAYED_ACK;
		stall->evidence = EVIDENCE_OBSERVED;
	}
	if (stall->cause != CAUSE_DELAYED_ACK) {
		room->peer.ack_delay_us = 0;
		room->peer.reason = REASON_NONE;
	}
	if (stall->impact)
		impact_judge(stall);
	if (confirms && stall->round) {
		/* With no round, findings draw one from the stall as it now is. */
		room->round = *stall->round;
		stall->round = confirm_timer(&room->round) ? &room->round : NULL;
	}
}

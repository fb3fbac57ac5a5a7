#include "live/correlate/ackmode.h"

#define REFILLS (NP_HINT_FIRST | NP_HINT_IDLE | NP_HINT_ECN | NP_HINT_UNEXPECTED)

static bool in_pingpong(struct np_ack_state state)
{
	return state.flags & NP_ACK_PINGPONG;
}

static enum mode mode_of(struct np_ack_state state)
{
	return ack_is_quick(&state) ? MODE_QUICK : MODE_DELAYED;
}

static bool differs(struct np_ack_state a, struct np_ack_state b)
{
	return mode_of(a) != mode_of(b) || in_pingpong(a) != in_pingpong(b);
}

/*
 * The snapshot of an outgoing segment comes after two of its effects: it spent a credit if an ACK
 * was owed, and as a prompt reply it turned ping-pong on. Taking those back leaves the state that
 * the event before it made.
 */
static struct np_ack_state before_sending(const struct np_step_event *step)
{
	struct np_ack_state state = step->after;
	bool owed = (step->before.flags & NP_ACK_SCHEDULED) || (step->before_hints & NP_HINT_DATA);

	if (step->before_kind == NP_STEP_PREPARE)
		return step->before;
	if (step->bytes && !in_pingpong(step->before) && !(step->before_hints & NP_HINT_FIN)) {
		state.flags &= ~NP_ACK_PINGPONG;
		state.pingpong = step->before.pingpong;
	}
	if (state.quick)
		state.quick += owed;
	else
		state.quick = step->before.quick ?: !!(step->before_hints & REFILLS);
	return state;
}

static enum reason reason_for_sending(struct np_ack_state from, struct np_ack_state to)
{
	if ((from.flags ^ to.flags) & NP_ACK_ROUTE)
		return REASON_ROUTE;
	if (in_pingpong(to) && !in_pingpong(from))
		return REASON_PROMPT_REPLY;
	if (!from.quick || to.quick)
		return REASON_UNKNOWN;
	if (from.quick == 1)
		return REASON_CREDITS_SPENT;
	return REASON_WINDOW; /* nothing else takes more than one credit at a time */
}

static enum reason reason_for_entering(uint8_t hints)
{
	if (hints & NP_HINT_UNEXPECTED)
		return REASON_UNEXPECTED_SEGMENT;
	return hints & NP_HINT_ECN ? REASON_ECN : REASON_UNKNOWN;
}

static enum reason reason_for_refill(uint8_t hints)
{
	if (hints & NP_HINT_FIRST)
		return REASON_FIRST_DATA;
	if (hints & (NP_HINT_UNEXPECTED | NP_HINT_ECN))
		return reason_for_entering(hints);
	if (hints & NP_HINT_IDLE)
		return REASON_IDLE;
	return hints & NP_HINT_LARGE ? REASON_WINDOW : REASON_UNKNOWN;
}

/* Most snapshots come just before their event, so a difference is the work of the earlier one. */
static enum reason reason_for_event(const struct np_step_event *step, struct np_ack_state from,
				    struct np_ack_state to)
{
	if ((from.flags ^ to.flags) & NP_ACK_ROUTE)
		return REASON_ROUTE;
	if (step->kind == NP_STEP_OPTION)
		return REASON_QUICKACK_OPTION;
	if (in_pingpong(to) && !in_pingpong(from)) {
		if ((step->before_hints & NP_HINT_FIN) ||
		    (to.flags & ~from.flags & NP_ACK_PEER_FIN))
			return REASON_FIN;
		return REASON_UNKNOWN;
	}
	if (in_pingpong(from) && !in_pingpong(to))
		return step->before_kind == NP_STEP_TIMER ? REASON_TIMER_EXPIRED
							  : reason_for_entering(step->before_hints);
	if (to.quick)
		return reason_for_refill(step->before_hints);
	return (from.flags | to.flags) & NP_ACK_CROWDED ? REASON_WINDOW : REASON_UNKNOWN;
}

/* Observed only where a probe sat right at the kernel's own site for that change. */
static enum evidence evidence_for_event(const struct np_step_event *step, enum reason reason)
{
	bool observed =
		step->kind == NP_STEP_OPTION ||
		(reason == REASON_TIMER_EXPIRED && step->kind == NP_STEP_PREPARE) ||
		(step->before_kind == NP_STEP_ACCEPT &&
		 (reason == REASON_FIRST_DATA || reason == REASON_IDLE || reason == REASON_ECN));

	return observed ? EVIDENCE_OBSERVED : EVIDENCE_INFERRED;
}

/* A socket that has had no data yet has no mode worth telling, unless its route fixes one. */
static size_t state_as_found(const struct np_step_event *step, struct ack_change *change)
{
	bool by_route = step->after.flags & NP_ACK_ROUTE;

	*change = (struct ack_change){
		.time_ns = step->head.time_ns,
		.to = mode_of(step->after),
		.reason = by_route ? REASON_ROUTE : REASON_UNKNOWN,
		.evidence = EVIDENCE_OBSERVED,
		.state = step->after,
	};
	return by_route || step->after.ato;
}

size_t ackmode_changes(const struct np_step_event *step, struct ack_change changes[MAX_CHANGES])
{
	struct np_ack_state middle =
		step->kind == NP_STEP_SEND ? before_sending(step) : step->after;
	size_t count = 0;

	if (step->kind == NP_STEP_WRITE)
		return 0;
	if (step->first)
		return state_as_found(step, changes);
	if (differs(step->before, middle)) {
		enum reason reason = reason_for_event(step, step->before, middle);
		bool at_earlier_step = step->before_ns &&
				       (step->before_hints || step->before_kind == NP_STEP_TIMER);

		changes[count++] = (struct ack_change){
			.time_ns = at_earlier_step ? step->before_ns : step->head.time_ns,
			.from = mode_of(step->before),
			.to = mode_of(middle),
			.reason = reason,
			.evidence = evidence_for_event(step, reason),
			.state = middle,
		};
	}
	if (differs(middle, step->after))
		changes[count++] = (struct ack_change){
			.time_ns = step->head.time_ns,
			.from = mode_of(middle),
			.to = mode_of(step->after),
			.reason = reason_for_sending(middle, step->after),
			.evidence = step->before_kind == NP_STEP_PREPARE ? EVIDENCE_OBSERVED
									 : EVIDENCE_INFERRED,
			.state = step->after,
		};
	return count;
}

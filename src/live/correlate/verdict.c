#include "live/correlate/verdict.h"

#define RECENT_STALLS 0x7
#define STEADINESS_MOST 8

static int64_t us_between(uint64_t from_ns, uint64_t to_ns)
{
	return (int64_t)(to_ns - from_ns) / 1000;
}

static int64_t jitter_us(uint32_t min_rtt_us)
{
	return MIN(JITTER_LEAST_US + min_rtt_us / 4, JITTER_MOST_US);
}

/* Under the fq queue discipline this is a departure time, which can follow the hold's start. */
static uint64_t blocker_sent_ns(const struct np_hold *hold)
{
	return hold->blocker_sent_ns ? hold->blocker_sent_ns : hold->start_ns;
}

/*
 * How much later the ACK came than the path alone explains. The baseline is the minimum RTT, since
 * the smoothed one averages the delayed ACKs in. While other ACKs kept coming, a queue was
 * draining.
 */
static int64_t excess_us(const struct np_hold_event *event)
{
	int64_t excess =
		us_between(blocker_sent_ns(&event->hold), event->head.time_ns) - event->min_rtt_us;

	if (event->hold.progress_ns)
		return MIN(excess, us_between(event->hold.progress_ns, event->head.time_ns));
	return excess;
}

static bool timer_released(const struct np_hold_event *event, const struct np_resume_event *peer)
{
	int64_t after_timer_us;

	if (!peer || event->released_by != NP_RELEASED_ACK ||
	    peer->timer_ns < blocker_sent_ns(&event->hold) || peer->timer_ns > event->head.time_ns)
		return false;
	if (!(event->hold.flags & (NP_HOLD_LOSS | NP_HOLD_ACK_HAD_DATA)))
		return true;
	/* The timer's own ACK may have been lost, or most of the wait have gone on a
	 * retransmission. */
	after_timer_us = us_between(peer->timer_ns, event->head.time_ns);
	return after_timer_us <= event->min_rtt_us + jitter_us(event->min_rtt_us) &&
	       2 * ((int64_t)peer->ack_delay_us + event->min_rtt_us) >=
		       us_between(event->hold.start_ns, event->head.time_ns);
}

/* The sender's clock is exact but includes the way there; the receiver's may be a tick out. */
static uint32_t ack_delay_us(const struct np_hold_event *event, const struct np_resume_event *peer,
			     uint32_t tick_us)
{
	int64_t by_sender =
		us_between(blocker_sent_ns(&event->hold), peer->timer_ns) - event->min_rtt_us / 2;

	return by_sender > 0 && by_sender <= peer->ack_delay_us + tick_us ? by_sender
									  : peer->ack_delay_us;
}

/* A local peer whose timer did not fire, and which had the data all that time before it read. */
static bool read_sent_ack(const struct np_resume_event *peer, int64_t excess, uint32_t tick_us)
{
	bool delaying = !(peer->ack.flags & NP_ACK_ROUTE) &&
			(!peer->ack.quick || (peer->ack.flags & NP_ACK_PINGPONG) ||
			 (peer->flags & NP_RESUME_QUICKACK_ON));

	/* One that is running, and not waiting, has only just come. */
	return (delaying || !(peer->flags & NP_RESUME_ASLEEP)) && !peer->unread_bytes &&
	       excess < DELACK_LEAST_US && peer->ack_delay_us + tick_us >= excess;
}

/* The held bytes' own round trip was short, so no queue on the path explains such an excess. */
static bool path_was_clear(const struct np_hold_event *event, const struct sequels *after,
			   int64_t excess)
{
	uint64_t heard_ns = after->ack_ns ?: after->data_ns;

	return heard_ns &&
	       us_between(event->head.time_ns, heard_ns) - event->min_rtt_us <= excess / 2;
}

static bool is_remote_timer(const struct np_hold_event *event, const struct sequels *after)
{
	int64_t excess = excess_us(event);

	if (excess >= DELACK_LEAST_US && excess <= DELACK_MOST_US)
		return true;
	return path_was_clear(event, after, excess) && excess >= SHORT_DELACK_LEAST_US &&
	       (excess <= SHORT_DELACK_MOST_US ||
		(excess > DELACK_MOST_US && excess <= LONG_DELACK_MOST_US));
}

/* The loss probe sent the held bytes. Their ACK shows whether any data had been lost. */
static enum cause cause_after_probe(const struct np_hold_event *event,
				    const struct np_resume_event *peer, const struct sequels *after)
{
	/* A local timer that fired in time had its ACK lost. */
	bool ack_lost = peer && peer->timer_ns && excess_us(event) >= LOSS_PROBE_US;

	return after->loss || ack_lost ? CAUSE_LOSS : CAUSE_OTHER;
}

static enum cause cause_by_timing(const struct np_hold_event *event,
				  const struct np_resume_event *peer, const struct sequels *after,
				  uint32_t tick_us)
{
	int64_t excess = excess_us(event);

	if (event->hold.flags & NP_HOLD_LOSS)
		return CAUSE_LOSS;
	if (event->released_by == NP_RELEASED_TIMER)
		return cause_after_probe(event, peer, after);
	/* Most of the hold went by before pacing let the blocking segment go. */
	if (!event->min_rtt_us ||
	    2 * us_between(event->hold.start_ns, blocker_sent_ns(&event->hold)) >
		    us_between(event->hold.start_ns, event->head.time_ns))
		return CAUSE_OTHER;
	if (excess <= jitter_us(event->min_rtt_us))
		return CAUSE_ROUND_TRIP;
	if (event->released_by != NP_RELEASED_ACK || excess > ACK_LIMIT_US ||
	    (peer && peer->timer_ns))
		return CAUSE_OTHER;
	/* A peer that replied at once is not to blame for a queue on the way. */
	if (event->hold.flags & NP_HOLD_ACK_HAD_DATA)
		return !peer || 2 * ((int64_t)peer->reply_delay_us + tick_us) >= excess
			       ? CAUSE_LATE_REPLY
			       : CAUSE_OTHER;
	if (peer)
		return read_sent_ack(peer, excess, tick_us) ? CAUSE_LATE_REPLY : CAUSE_OTHER;
	return is_remote_timer(event, after) ? CAUSE_DELAYED_ACK : CAUSE_OTHER;
}

struct verdict verdict_of_hold(const struct np_hold_event *event,
			       const struct np_resume_event *peer, const struct sequels *after,
			       struct kernel_traits kernel)
{
	/* Tracepoints don't show a push's flags, only the state that it left. */
	enum evidence of_push = kernel.function_probes ? EVIDENCE_OBSERVED : EVIDENCE_INFERRED;
	bool by_timer = timer_released(event, peer);
	uint32_t delay_us = by_timer ? ack_delay_us(event, peer, kernel.tick_us) : 0;
	enum cause cause;

	switch (event->hold.held_by) {
	case NP_HELD_CORK:
		return (struct verdict){ CAUSE_CORK, EVIDENCE_OBSERVED, 0 };
	case NP_HELD_MSG_MORE:
		return (struct verdict){ CAUSE_MSG_MORE, of_push, delay_us };
	case NP_HELD_AUTOCORK:
		return (struct verdict){ CAUSE_AUTOCORK, of_push, 0 };
	default:
		break;
	}
	if (by_timer)
		return (struct verdict){ CAUSE_DELAYED_ACK, EVIDENCE_OBSERVED, delay_us };
	cause = cause_by_timing(event, peer, after, kernel.tick_us);
	/* Both ends were seen: no timer fired, and the ACK came on a reply that was this late. */
	if (cause == CAUSE_LATE_REPLY && peer && (event->hold.flags & NP_HOLD_ACK_HAD_DATA))
		return (struct verdict){ cause, EVIDENCE_OBSERVED, 0 };
	return (struct verdict){ cause, EVIDENCE_INFERRED, 0 };
}

/*
 * A timer that ticks, as lwIP's does, delays each ACK by another time, and can be slower than the
 * sender's. One loss probe then looks just like a lost ACK, and without SACK one retransmission
 * like any loss, but they recur. So do the ACKs of a short timer, unlike a path's jitter.
 */
enum cause verdict_by_habits(const struct np_hold_event *event, const struct sequels *after,
			     enum cause cause, struct habits *habits)
{
	int64_t excess = excess_us(event);
	uint8_t flags = event->hold.flags;
	bool is_late = event->hold.held_by == NP_HELD_NAGLE &&
		       event->released_by == NP_RELEASED_ACK && !(flags & NP_HOLD_ACK_HAD_DATA) &&
		       excess >= SHORT_DELACK_LEAST_US && excess <= LONG_DELACK_MOST_US &&
		       path_was_clear(event, after, excess);
	bool resent = is_late && cause == CAUSE_LOSS && (flags & NP_HOLD_NO_SACK);
	bool probed =
		event->released_by == NP_RELEASED_TIMER && cause == CAUSE_OTHER && after->ack_ns;
	bool timed_out = (resent || probed) && excess >= LOSS_PROBE_US;
	/* A peer whose timer is often seen to be much quicker has had its ACKs lost. */
	bool is_slow = habits->withholds && (habits->timeouts & RECENT_STALLS) &&
		       __builtin_popcount(habits->timely) < 2;

	if (timed_out)
		cause = is_slow ? CAUSE_DELAYED_ACK : CAUSE_OTHER;
	else if (is_late && cause == CAUSE_OTHER && habits->has_timer)
		cause = CAUSE_DELAYED_ACK;
	if (cause == CAUSE_DELAYED_ACK && excess < DELACK_LEAST_US && habits->steadiness < 0)
		cause = CAUSE_OTHER;
	if (is_late && path_was_clear(event, after, SHORT_DELACK_LEAST_US))
		habits->steadiness += habits->steadiness < STEADINESS_MOST;
	else if (!timed_out && event->released_by == NP_RELEASED_ACK)
		habits->steadiness -= habits->steadiness > -STEADINESS_MOST;
	habits->withholds |= is_late && !(flags & NP_HOLD_LOSS);
	habits->has_timer |= cause == CAUSE_DELAYED_ACK;
	/* After a timeout, only the rest of a tick is left. */
	habits->timely =
		habits->timely << 1 | (excess < LOSS_PROBE_US / 2 && !(habits->timeouts & 1));
	habits->timeouts = habits->timeouts << 1 | timed_out;
	return cause;
}

bool verdict_sender_waited(const struct np_resume_event *event)
{
	int64_t gap_us = us_between(event->timer_ns, event->head.time_ns);
	int64_t jitter = jitter_us(event->min_rtt_us);

	return event->timer_ns && !(event->flags & NP_RESUME_NO_DATA) &&
	       gap_us >= event->min_rtt_us - jitter && gap_us <= event->min_rtt_us + jitter;
}

/* One on a clock meets the timer by chance, and between such meetings sends without any ACK. */
enum awaited verdict_sender_awaited(const struct np_resume_event *event)
{
	if (event->flags & NP_RESUME_SENDER_FULL)
		return AWAITED_BUFFER;
	return event->sender_prompted > 4 * event->sender_unprompted ? AWAITED_ACK
								     : AWAITED_NOTHING;
}

enum reason verdict_delay_reason(const struct np_resume_event *event)
{
	uint8_t flags = event->ack.flags;

	if (flags & NP_ACK_PINGPONG) {
		/* A socket that has never sent can't have replied promptly. */
		if ((event->flags & NP_RESUME_QUICKACK_OFF) || !(flags & NP_ACK_REPLIED))
			return REASON_QUICKACK_OPTION;
		return REASON_PROMPT_REPLY;
	}
	if (event->ack.quick)
		return REASON_UNKNOWN;
	return flags & NP_ACK_CROWDED ? REASON_WINDOW : REASON_CREDITS_SPENT;
}

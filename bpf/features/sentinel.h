/*
 * The agent's sentinels: they find a stall from the state of the socket as it ends, with no hook on
 * the write. They run during spells too, and then take only what the detailed hooks don't have.
 */
#ifndef NP_BPF_FEATURES_SENTINEL_H
#define NP_BPF_FEATURES_SENTINEL_H

#include "state/receiver.h"

#define AWAITS_SECONDS 2

static __always_inline __u64 jiffies_ns(__u32 count)
{
	return (__u64)count * config.tick_us * 1000;
}

/* The earliest that the unsent bytes can have been held from. */
static __always_inline __u64 earliest_start_ns(struct tcp_sock *tp, __u64 sent, __u64 now)
{
	__u32 queued = READ(tp, chrono_start), last_sent = READ(tp, lsndtime);

	if (sent)
		return MIN(sent, now);
	/* TCP starts its "busy" clock when data enters an empty queue. */
	return now - jiffies_ns((__u32)bpf_jiffies64() + 1 -
				(seq_after(queued, last_sent) ? queued : last_sent));
}

static __always_inline void sequel_infer_write(struct tcp_sock *tp, struct socket_state *state)
{
	if (config.has.sentinels && (state->stall.awaits & NP_SEQUEL_WRITE) &&
	    READ(tp, write_seq) != state->stall.end_seq && (1 << tcp_state(tp) & SENDING_STATES))
		sequel_report(tp, state, NP_SEQUEL_WRITE);
}

/* Between spells, an entry stays only for a hold that is open and for what follows a stall. */
static __always_inline bool is_spent(const struct socket_state *state)
{
	return is_between_spells() && !state->sender.holding &&
	       (!(state->stall.awaits | state->stall.wants_owner) ||
		(__u32)bpf_jiffies64() - state->stall.jiffies > AWAITS_SECONDS * config.hz);
}

/* What a sentinel has made out. */
struct sighting {
	__u64 start_ns, sent_ns, now;
	__u8 held_by, released_by, flags;
};

/* With no room in the table the stall is still counted, but what follows it is not seen. */
PROCEDURE sighting_follow(struct tcp_sock *tp, const struct sighting *sighting)
{
	__u64 address = address_of(tp);
	struct socket_state *state = socket_find(address);

	if (!state && shared.sockets < config.max_sockets / 2)
		state = socket_add(tp, address, NEED_HOLD);
	if (state)
		state->stall.jiffies = jiffies_stamp();
	if (!sighting->held_by)
		return 0;
	if (state) {
		sequel_infer_write(tp, state);
		state->sender.hold.seq = READ(tp, snd_nxt);
		state->sender.hold.end_seq = READ(tp, write_seq);
		state->sender.retransmits = READ(tp, total_retrans);
		stall_note(state, address);
	}
	stall_await(state, READ(tp, snd_nxt), sighting->released_by);
	COUNT(holds);
	return 0;
}

PROCEDURE sighting_report(struct tcp_sock *tp, const struct sighting *sighting)
{
	__u32 nxt = READ(tp, snd_nxt), sml = READ(tp, snd_sml);
	struct np_hold_event *event;
	struct socket_state *state;
	struct np_conn_id id;
	bool accepted = connection_identify(tp, &id);

	state = socket_find(address_of(tp));
	event = event_open(sizeof(*event), NP_EVENT_HOLD, id,
			   sighting->held_by ? nxt : READ(tp, snd_una), sighting->now);
	if (!event)
		return 0;
	tuple_read(tp, &event->tuple);
	event->tuple.accepted = accepted;
	event->min_rtt_us = min_rtt_us(tp);
	event->released_by = sighting->released_by;
	event->earlier_stalls = state ? state->stall.earlier : 0;
	event->hold.start_ns = sighting->start_ns;
	event->hold.blocker_sent_ns = sighting->sent_ns;
	/* Each push that TCP tries reads the clock, as does each segment that comes. */
	event->hold.last_write_ns = READ(tp, tcp_clock_cache);
	owner_find(address_of(tp), sighting->released_by == NP_RELEASED_CLOSE, &event->hold.writer);
	if (state)
		state->stall.wants_owner = !event->hold.writer.comm[0];
	event->hold.seq = event->head.seq;
	event->hold.end_seq = READ(tp, write_seq);
	event->hold.blocker_end = sml;
	if (sighting->sent_ns)
		event->hold.ahead_bytes =
			(sighting->held_by == NP_HELD_NAGLE ? sml : nxt) - READ(tp, snd_una);
	event->hold.held_by = sighting->held_by;
	event->hold.flags = sighting->flags | NP_HOLD_UNSEEN | stall_flags(address_of(tp)) |
			    loss_showing(tp) * NP_HOLD_LOSS |
			    seq_after(READ(tp, rcv_tstamp), READ(tp, lsndtime)) * NP_HOLD_STIRRED;
	event_send(event);
	return 0;
}

/*
 * Whether the detailed hooks have this hold, or it was just reported. If they have gone since it
 * began, its end is reported from here; an ACK's hook is always there, and reports it by itself.
 */
static __always_inline bool hold_is_followed(struct tcp_sock *tp, __u32 released_by, __u64 now)
{
	struct socket_state *state = socket_find(address_of(tp));
	__u32 nxt = READ(tp, snd_nxt);

	if (is_awaited(nxt))
		return true;
	if (!state)
		return false;
	if (state->sender.holding && state->sender.hold.seq != nxt)
		hold_abandon(state);
	if (!state->sender.holding)
		return state->stall.has_stalled && state->stall.seq == nxt;
	if (is_between_spells()) {
		ADD_WRITE(&state->sender.hold, READ(tp, write_seq));
		if (released_by != NP_RELEASED_ACK)
			hold_end(address_of(tp), state, released_by, now);
	}
	return true;
}

static __always_inline bool is_watched(struct tcp_sock *tp)
{
	return is_tcp(tp) && !is_subflow(tp) && socket_selected(tp);
}

/* Unsent bytes are about to be let go; by this segment, if it is an ACK that does it. */
PROCEDURE sentinel_release(struct tcp_sock *tp, __u32 released_by, const struct segment *segment)
{
	struct sighting sighting = { .released_by = released_by, .now = bpf_ktime_get_ns() };
	struct send_view view;

	if (!is_watched(tp) || hold_is_followed(tp, released_by, sighting.now))
		return 0;
	view_read(tp, &view);
	view.more = READ(tp, pushed_seq) != view.write_seq || !view.packets_out;
	view.autocorked = autocork_applies(tp, &view);
	sighting.held_by = view_held_by(&view);
	if (!sighting.held_by || !view_windows_open(&view))
		return 0;
	if (released_by == NP_RELEASED_ACK) {
		if (!seq_after(segment->ack, view.una) || seq_after(segment->ack, view.nxt))
			return 0;
		view_apply_ack(tp, &view, segment);
		view.more = view.autocorked = false;
		if (view_held_by(&view))
			return 0;
		sighting.flags = !!segment->bytes * NP_HOLD_ACK_HAD_DATA;
	}
	sighting.sent_ns = sent_ns(tp, view.nxt, 1);
	sighting.start_ns = earliest_start_ns(tp, sighting.sent_ns, sighting.now);
	if (sighting.now - sighting.start_ns < config.min_ns)
		return 0;
	/* In a spell, a recent write may be one whose hook has yet to run. */
	if (shared.spell.since_ns && sighting.start_ns > shared.spell.since_ns &&
	    sighting.now - READ(tp, tcp_clock_cache) < config.min_ns)
		return 0;
	sighting_follow(tp, &sighting);
	return sighting_report(tp, &sighting);
}

/*
 * A hold that the program ended itself is gone by the time of its ACK. Its trace is that data left
 * well after the socket last was idle or heard from its peer, as also happens without any hold.
 */
PROCEDURE sentinel_hint(struct tcp_sock *tp)
{
	__u32 queued = READ(tp, chrono_start), heard = READ(tp, rcv_tstamp);
	__s32 waited = READ(tp, lsndtime) - (seq_after(queued, heard) ? queued : heard);
	struct sighting sighting = {};
	struct socket_state *state;

	if (waited <= 0 || jiffies_ns(waited) < config.min_ns + config.tick_us * 500ULL ||
	    !READ(tp, packets_out) || loss_showing(tp) || !is_watched(tp))
		return 0;
	sighting.now = sent_ns(tp, READ(tp, snd_nxt), 1);
	sighting.start_ns = sighting.now - jiffies_ns(waited);
	/* With nothing in flight meanwhile, only a cork or MSG_MORE can have kept the bytes. */
	if (READ(tp, first_tx_mstamp) * 1000 < sighting.start_ns + config.min_ns)
		sighting.sent_ns = sighting.start_ns;
	state = socket_find(address_of(tp));
	if ((shared.spell.since_ns && sighting.start_ns > shared.spell.since_ns) ||
	    (state && state->stall.has_stalled &&
	     seq_after(state->stall.end_seq, READ(tp, snd_una))))
		return 0;
	sighting_follow(tp, &sighting);
	return sighting_report(tp, &sighting);
}

PROCEDURE sentinel_examine(void *sk, struct sk_buff *skb, bool is_first)
{
	struct tcp_sock *tp = tcp_of(sk);
	struct segment segment;

	if (!tp)
		return 0;
	if (is_first && shared.spell.wants_hints)
		sentinel_hint(tp);
	if (has_unsent(tp) &&
	    jiffies_ns((__u32)bpf_jiffies64() - READ(tp, lsndtime) + 1) > config.min_ns &&
	    arrival_read(skb, &segment, true) && (segment.flags & (TH_ACK | TH_RST)) == TH_ACK)
		sentinel_release(tp, NP_RELEASED_ACK, &segment);
	return 0;
}

/* A hint needs a silence before it, so of the segments in one tick only the first can give one. */
static __always_inline void sentinel_arrival(void *sk, struct sk_buff *skb, struct slot *slot)
{
	__u32 jiffies = bpf_jiffies64();
	bool is_first = slot->arrival_jiffies != jiffies;

	if (is_first)
		slot->arrival_jiffies = jiffies;
	if (is_first || has_unsent(FUNCTION_PROBES ? sk : tcp_of(sk)))
		sentinel_examine(sk, skb, is_first);
}

/* Before a timer or a close sends what is left. */
static __always_inline void sentinel_push(struct tcp_sock *tp, __u32 released_by)
{
	if (HOOKS_ENABLED && tp && has_unsent(tp))
		sentinel_release(tp, released_by, &(struct segment){});
}

/* Before the write timer's handler, which begins by overwriting TCP's clock of its last try. */
static __always_inline void sentinel_timer(struct tcp_sock *tp)
{
	__u8 pending = ICSK(tp, icsk_pending);

	if ((pending == TIME_PROBE0 || pending == TIME_LOSS_PROBE) && write_deadline_passed(tp))
		sentinel_push(tp, NP_RELEASED_TIMER);
}

#endif

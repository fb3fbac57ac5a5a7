/*
 * The agent's sentinels, which need no hook on the write and keep nothing of a socket. As bytes are
 * let go, they report a stall if the socket's own state proves one, and give a hint if it allows
 * one. They run during spells too, for the holds that the detailed hooks don't have.
 */
#pragma once

#include "state/receiver.h"

/* The ends that a spell has shown to be harmless streams, and when. */
MAP(known_streams, LRU_HASH, struct np_conn_id, __u64, SIZED_BY_USER);

static __noinline bool is_known_stream(struct tcp_sock *tp, __u64 now)
{
	struct np_conn_id id;
	__u64 *since;

	connection_identify(tp, &id);
	since = bpf_map_lookup_elem(&known_streams, &id);
	return since && now - *since < NS(STREAM_TRUST_US) &&
	       now - *since < jiffies_ns((__u32)bpf_jiffies64() - ICSK(tp, icsk_ack.lrcvtime));
}

static __always_inline bool is_watched(struct tcp_sock *tp, __u64 now)
{
	return is_tcp(tp) && !is_subflow(tp) && socket_selected(tp) && !is_known_stream(tp, now);
}

/* One is enough to begin a spell, at whose end user space asks for another. */
PROCEDURE hint_report(void)
{
	struct np_header *event = shared.spell.wants_hint
					  ? event_open(sizeof(*event), NP_EVENT_HINT,
						       (struct np_conn_id){}, 0, bpf_ktime_get_ns())
					  : NULL;

	if (event) {
		shared.spell.wants_hint = false;
		event_send(event);
	}
	return 0;
}

/* Between two spells, writes went by with no hook to see them. */
static __always_inline void sentinel_write(struct socket_state *state)
{
	if (config.has.sentinels && state->writes.spell != (__u32)shared.spell.since_ns) {
		state->writes.spell = shared.spell.since_ns;
		state->writes.unseen = true;
	}
}

/* What a sentinel has proved. */
struct proof {
	__u64 now, start_ns; /* the earliest that it can have been */
	__u8 held_by, released_by, flags;
	__u8 is_plain;
};

/* Keeps the socket in the table until the reply, by which the stall's impact is judged. */
PROCEDURE sequel_await(struct tcp_sock *tp)
{
	struct socket_state *state = socket_use(tp, 0, true);

	if (state)
		state->stall = (struct socket_stall){
			.seq = READ(tp, snd_nxt),
			.end_seq = READ(tp, write_seq),
			.retransmits = READ(tp, total_retrans),
			.jiffies = jiffies_stamp(),
			.awaits = NP_SEQUEL_WRITE | NP_SEQUEL_DATA | NP_SEQUEL_CLOSE,
		};
	return 0;
}

PROCEDURE proof_report(struct tcp_sock *tp, const struct proof *proof)
{
	__u32 nxt = READ(tp, snd_nxt), sml = READ(tp, snd_sml);
	struct np_hold_event *event;
	struct np_conn_id id;
	bool accepted = connection_identify(tp, &id);

	COUNT(holds);
	stall_announce(nxt);
	event = event_open(sizeof(*event), NP_EVENT_HOLD, id, nxt, proof->now);
	if (!event)
		return 0;
	tuple_read(tp, &event->tuple);
	event->tuple.accepted = accepted;
	event->min_rtt_us = min_rtt_us(tp);
	event->released_by = proof->released_by;
	event->is_plain = proof->is_plain;
	event->hold.start_ns = proof->start_ns;
	event->hold.blocker_sent_ns = sent_ns(tp, nxt, 1);
	event->hold.seq = nxt;
	event->hold.end_seq = READ(tp, write_seq);
	event->hold.blocker_end = sml;
	event->hold.ahead_bytes = (proof->held_by == NP_HELD_NAGLE ? sml : nxt) - READ(tp, snd_una);
	event->hold.held_by = proof->held_by;
	event->hold.flags = proof->flags | NP_HOLD_UNSEEN | stall_flags(address_of(tp)) |
			    loss_showing(tp) * NP_HOLD_LOSS;
	if (proof->released_by == NP_RELEASED_CLOSE)
		process_read(&event->hold.writer);
	else
		sleeper_describe(address_of(tp), &event->hold.writer);
	event_send(event);
	return 0;
}

/* The entry, if the detailed hooks have this hold. */
static __always_inline struct socket_state *hold_followed(struct tcp_sock *tp)
{
	struct socket_state *state = stream_settle(socket_find(address_of(tp)));

	if (state && is_between_spells())
		state->sender.holding = false;
	if (state && state->sender.holding && state->sender.hold.seq != READ(tp, snd_nxt))
		hold_abandon(state);
	return state && state->sender.holding ? state : NULL;
}

/*
 * TCP reads its clock at each push and each arrival, which is all that can change why bytes stay.
 * So they have been held since then for sure; but not if a push was skipped, or pacing forbids
 * them. Returns by how much that time exceeds a stall's least.
 */
static __always_inline __s64 proved_margin_ns(struct tcp_sock *tp, bool autocorked, __u64 now)
{
	__u64 since = autocorked ? now : MAX(READ(tp, tcp_clock_cache), READ(tp, tcp_wstamp_ns));

	barrier_var(since);
	return (__s64)(now - since - config.min_ns);
}

/*
 * A Nagle hold began after the segment before it had left, and by that same clock's last reading.
 * If those are close, returns the process that waits on the socket, as the kernel numbers it.
 */
static __noinline __u32 plain_holder(struct tcp_sock *tp)
{
	struct task_struct *sleeper = sleeper_of(address_of(tp));

	if (READ(tp, tcp_clock_cache) - sent_ns(tp, 0, 1) >= NS(BURST_US) || loss_showing(tp))
		return 0;
	return BPF_CORE_READ(sleeper, tgid);
}

/* One way, and in full segments on the whole. Its next write sends whatever Nagle keeps. */
static __always_inline bool is_bulk(struct tcp_sock *tp)
{
	return !READ(tp, data_segs_in) &&
	       2 * READ(tp, bytes_sent) > (READ(tp, data_segs_out) + 16ULL) * READ(tp, mss_cache);
}

/* Unsent bytes are about to be let go; by this segment, if it is an ACK that does it. */
PROCEDURE sentinel_release(struct tcp_sock *tp, __u32 released_by, const struct segment *segment)
{
	struct proof proof = { .released_by = released_by, .now = bpf_ktime_get_ns() };
	struct socket_state *state = hold_followed(tp);
	__u32 holder = released_by == NP_RELEASED_ACK ? plain_holder(tp) : 0;
	struct send_view view;
	volatile __s64 margin_ns; /* 6.1's verifier takes a bool here for always false */

	if (state)
		state->sender.is_plain = holder == state->writes.task >> 32 &&
					 state->sender.hold.held_by == NP_HELD_NAGLE;
	if (state || is_awaited(READ(tp, snd_nxt)))
		return 0;
	view_read(tp, &view);
	view.more = READ(tp, pushed_seq) != view.write_seq ||
		    (!view.packets_out && !tail_was_tried(tp));
	view.autocorked = autocork_applies(tp, &view);
	proof.held_by = view_held_by(&view);
	if (!proof.held_by || !view_windows_open(&view))
		return 0;
	margin_ns = proved_margin_ns(tp, view.autocorked, proof.now);
	if (released_by == NP_RELEASED_ACK) {
		if (!seq_after(segment->ack, view.una) || seq_after(segment->ack, view.nxt))
			return 0;
		view_apply_ack(tp, &view, segment);
		view.more = view.autocorked = false;
		if (view_held_by(&view))
			return 0;
		proof.flags = !!segment->bytes * NP_HOLD_ACK_HAD_DATA;
	}
	if (margin_ns < 0 && proof.held_by == NP_HELD_NAGLE && is_bulk(tp))
		return 0;
	proof.start_ns = earliest_start_ns(tp, proof.now);
	if (proof.now - proof.start_ns < config.min_ns || !is_watched(tp, proof.now))
		return 0;
	proof.is_plain = margin_ns >= 0 && holder && proof.held_by == NP_HELD_NAGLE;
	if (margin_ns >= 0)
		proof_report(tp, &proof);
	/* A hint also for a stall that needs a spell, as only that wakes an agent that dozes. */
	return proof.is_plain ? sequel_await(tp) : hint_report();
}

/*
 * A hold that the program ended itself is gone by the time of its ACK. Its trace is that data left
 * well after the socket last was idle or heard from its peer, as also happens without any hold.
 *
 * With TCP_NODELAY, clearing a cork leaves a flag. Without that flag only MSG_MORE can have held
 * data, and it must be the first in flight that left late. A bulk sender is held to that too.
 */
static __always_inline bool data_left_late(struct tcp_sock *tp)
{
	__u32 queued = READ(tp, chrono_start), heard = READ(tp, rcv_tstamp);
	__u32 since = seq_after(queued, heard) ? queued : heard;
	__s64 least_ns = config.min_ns + config.tick_us * 500ULL;
	__s32 waited = READ(tp, lsndtime) - since;

	if (waited <= 0 || (__s64)jiffies_ns(waited) < least_ns || !READ(tp, packets_out) ||
	    loss_showing(tp) || READ_BITS(tp, chrono_type) == CHRONO_RWND_LIMITED)
		return false;
	return (READ_BITS(tp, nonagle) != NAGLE_OFF && !is_bulk(tp)) ||
	       (__s64)(NS(READ(tp, first_tx_mstamp)) + jiffies_ns((__u32)bpf_jiffies64() - since) -
		       bpf_ktime_get_ns()) >= least_ns;
}

PROCEDURE sentinel_arrival(void *sk, struct sk_buff *skb)
{
	struct tcp_sock *tp = tcp_of(sk);
	struct segment segment;

	if (!tp)
		return 0;
	if (shared.spell.wants_hint && data_left_late(tp) && is_watched(tp, bpf_ktime_get_ns()))
		hint_report();
	/* Unless something was sent again, no hold is older than the last send. */
	if (!has_unsent(tp) ||
	    (jiffies_ns((__u32)bpf_jiffies64() - READ(tp, lsndtime) + 1) <= config.min_ns &&
	     !loss_showing(tp)) ||
	    !arrival_read(skb, &segment, true))
		return 0;
	if ((segment.flags & (TH_ACK | TH_RST)) == TH_ACK)
		sentinel_release(tp, NP_RELEASED_ACK, &segment);
	else if ((segment.flags & TH_RST) && segment.seq == READ(tp, rcv_nxt))
		sentinel_release(tp, NP_RELEASED_DISCARDED, &segment);
	return 0;
}

/* Before a timer, a close or an abort deals with what is left. */
static __always_inline void sentinel_push(struct tcp_sock *tp, __u32 released_by)
{
	if (HOOKS_ENABLED && tp && has_unsent(tp))
		sentinel_release(tp, released_by, &(struct segment){});
}

/* Before the write timer's handler, which begins by overwriting TCP's clock. */
static __always_inline void sentinel_timer(struct tcp_sock *tp)
{
	__u8 pending = ICSK(tp, icsk_pending);

	if ((pending == TIME_PROBE0 || pending == TIME_LOSS_PROBE) && write_deadline_passed(tp))
		sentinel_push(tp, NP_RELEASED_TIMER);
}

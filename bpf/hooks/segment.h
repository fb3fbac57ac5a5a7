/* The hooks of segments, reads and the delayed-ACK timer. */
#pragma once

#include "features/counts.h"
#include "features/explain.h"
#include "features/sentinel.h"
#include "features/waits.h"
#include "state/calm.h"

static __always_inline bool has_short_tail(struct tcp_sock *tp)
{
	return has_unsent(tp) && READ(tp, write_seq) - READ(tp, snd_nxt) - 1 < READ(tp, mss_cache);
}

/* A write's hook may run unlocked, so it leaves the removal of a healthy socket to an arrival. */
static __always_inline bool is_healthy_again(struct tcp_sock *tp, const struct socket_state *state)
{
	return !state->scope.until_close && state->writes.unheld >= UNHELD_WRITES &&
	       !state->sender.holding && !has_unsent(tp) &&
	       !(config.has.stack && state->stall.has_stalled);
}

PROCEDURE arrival_examine(struct tcp_sock *tp, struct sk_buff *skb, bool resumes)
{
	struct socket_state *state = stream_settle(socket_find(address_of(tp))), *explained = NULL;
	struct segment segment;
	bool unsent;

	if (state &&
	    (is_healthy_again(tp, state) || (is_between_spells() && !sequel_is_due(state)))) {
		socket_remove(address_of(tp), state);
		state = NULL;
	}
	if (state && state->fixed.id_unsure) {
		state->fixed.id_unsure = false;
		socket_reidentify(tp, state, was_accepted(tp));
	}
	if (config.has.explain)
		explained = explain_use(tp, state);
	counts_arrival(tp, state);
	exchanges_arrival(tp, state, skb);
	/* An ACK can begin a hold only on a short tail, which spares a bulk stream. */
	unsent = state && (state->sender.holding || has_short_tail(tp));
	if (!resumes && !explained && !unsent &&
	    (!state || (!state->stall.awaits && !table_is_crowded_for(state))))
		return 0;
	if (!arrival_read(skb, &segment, unsent))
		return 0;
	if (explained)
		explain_segment(tp, explained, skb, &segment, NP_STEP_ARRIVE);
	if (resumes && segment.bytes)
		receiver_resumed(tp);
	if (!state)
		return 0;
	if (state->stall.awaits)
		sequel_check(tp, state, &segment);
	if (unsent)
		sender_received(tp, state, &segment);
	if (table_is_crowded_for(state) && !state->sender.holding &&
	    segment.ack == READ(tp, write_seq)) {
		COUNT_MANY(unfollowed, state->scope.until_close);
		socket_finish(address_of(tp), NP_RELEASED_NONE, bpf_ktime_get_ns());
	}
	return 0;
}

static __always_inline int arrival_sort(void *sk, struct sk_buff *skb)
{
	struct slot *slot = slot_of(address_of(sk));
	bool resumes = slot_has_expiry(slot);
	struct tcp_sock *tp;

	if (!resumes && !slot->sockets && !is_recent(stall_jiffies) && !config.has.explain)
		return 0;
	tp = tcp_of(sk);
	if (!tp)
		return 0;
	resumes |= is_awaited(READ(tp, rcv_nxt));
	if (!resumes && slot_is_calm(slot) && !has_unsent(tp) && !sent_unprompted(tp) &&
	    !table_is_crowded())
		return 0;
	return resumes || slot->sockets || config.has.explain ? arrival_examine(tp, skb, resumes)
							      : 0;
}

/* Before an established socket processes a segment. */
static __always_inline int on_arrival(void *sk, struct sk_buff *skb)
{
	if (!HOOKS_ENABLED)
		return 0;
	if (config.has.waits && has_unsent(FUNCTION_PROBES ? sk : tcp_of(sk)))
		window_watch(sk, skb);
	return arrival_sort(sk, skb);
}

/*
 * The same with sentinels. A hint follows a silence, and so do the bytes of a stall. So of a
 * healthy socket's segments, they need only the first in each tick.
 */
static __always_inline int on_watched_arrival(void *sk, struct sk_buff *skb)
{
	struct slot *slot = slot_of(address_of(sk));
	__u32 jiffies = bpf_jiffies64();

	if (!HOOKS_ENABLED || (!has_unsent(FUNCTION_PROBES ? sk : tcp_of(sk)) &&
			       !((slot->seen_jiffies ^ jiffies) | slot->sockets)))
		return 0;
	slot->seen_jiffies = slot_has_expiry(slot) ? 0 : jiffies;
	sentinel_arrival(sk, skb);
	return arrival_sort(sk, skb);
}

/* A segment is leaving: the ACK state shows it already, the sequence numbers not yet. */
PROCEDURE departure_examine(struct tcp_sock *tp, struct sk_buff *skb)
{
	struct socket_state *state = stream_settle(socket_find(address_of(tp)));
	bool explained = config.has.explain && state && state->snapshot.taken;
	struct segment segment;
	struct send_view view;
	bool sending;

	if (!state)
		return 0;
	/*
	 * Sending can begin a hold only if it leaves one buffer. A write that is under way will
	 * test for itself.
	 */
	sending = !SEES_PUSHES &&
		  (state->sender.holding || (SK(tp, sk_write_queue.qlen) == 2 &&
					     READ(tp, write_seq) == state->writes.end_seq));
	if (explained && snapshot_unchanged(tp, &state->snapshot, NP_STEP_SEND, 0))
		explained = false;
	if ((!explained && !sending) || !departure_read(skb, &segment))
		return 0;
	/* Each stacked device reports the segment again. */
	if (explained && (state->snapshot.kind != NP_STEP_SEND ||
			  state->snapshot.sent_end != segment.seq + segment.bytes)) {
		explain_segment(tp, state, skb, &segment, NP_STEP_SEND);
		state->snapshot.sent_end = segment.seq + segment.bytes;
	}
	if (!sending || !segment.bytes || segment.seq != READ(tp, snd_nxt))
		return 0;
	view_read(tp, &view);
	if (state->sender.holding && seq_after(view.nxt, state->sender.hold.seq))
		hold_abandon(state);
	else if (state->sender.holding && view.nxt != state->sender.hold.seq)
		state->sender.holding =
			false; /* foreseen at an earlier try to send this same segment */
	hold_catch_up(tp, state, &view);
	view_apply_send(tp, &view, &segment);
	sender_follow(tp, state, &view, TRIGGER_UNKNOWN);
	return 0;
}

static __always_inline int on_departure(void *sk, struct sk_buff *skb)
{
	struct tcp_sock *tp = sk && may_be_watched(sk) ? tcp_of(sk) : NULL;

	return tp ? departure_examine(tp, skb) : 0;
}

PROCEDURE read_examine(void *sk, __u8 by)
{
	struct tcp_sock *tp = tcp_of(sk);
	__u64 address = address_of(sk);
	struct socket_state *state = NULL;

	/* Kernel users such as NFS read from a softirq, and then don't own the socket. */
	if (!tp || !SK(tp, sk_lock.owned))
		return 0;
	if (by || FOLLOWS_ALL)
		state = socket_use(tp, by, false);
	requests_read(tp, state, by);
	if (slot_has_expiry(slot_of(address)))
		receiver_read(tp, address);
	if (FOLLOWS_ALL)
		state = explain_use(tp, state);
	if (state)
		exchanges_note(tp, state, by, false, 0);
	if (config.has.explain)
		explain_read(tp, state);
	return 0;
}

static __always_inline void on_read(void *sk)
{
	struct tcp_sock *tp = HOOKS_ENABLED ? tcp_of(sk) : NULL;
	struct slot *slot = slot_of(address_of(sk));
	struct socket_state *state;
	__u64 task;
	__u8 by;

	if (!tp)
		return;
	task = bpf_get_current_task();
	/* If the scope selected it, that earlier read would have made an entry. */
	if (reader_note(tp, task) && !slot->sockets && !slot_has_expiry(slot))
		return;
	state = calm_find(sk, task);
	if (config.has.calls)
		call_listen(tp, state ? state->fixed.id.recv : first_received(tp));
	if (state && !slot_has_expiry(slot) && SK(tp, sk_lock.owned)) {
		request_note_read(tp, state);
		exchange_step(tp, state, false, 0);
		return;
	}
	by = current_selected();
	if (by || slot_has_expiry(slot) || FOLLOWS_ALL)
		read_examine(sk, by);
}

static __always_inline void on_delack_timer(struct tcp_sock *tp)
{
	__u64 address = address_of(tp);
	struct socket_state *state;

	/* MPTCP's own socket has a timer of the same kind. */
	if (!HOOKS_ENABLED || !timer_sends_ack(tp) || !socket_selected(tp) || !is_tcp(tp) ||
	    is_subflow(tp))
		return;
	state = socket_find(address);
	receiver_timer(tp, address, state);
	explain_timer(tp, state);
}

/*
 * What each kind of hook does, whichever back end attached it. Each begins with the few loads that
 * let a healthy socket go: no map look-up, no clock read and no event.
 */
#ifndef NP_BPF_HOOKS_H
#define NP_BPF_HOOKS_H

#include "explain.h"

/* The benchmark's floor: the same hooks, doing nothing. */
#ifdef NP_EMPTY_HOOKS
#define HOOKS_ENABLED (!config.tick_us)
#else
#define HOOKS_ENABLED true
#endif

static __always_inline void count_unsupported(struct tcp_sock *tp, __u8 by)
{
	if (by == config.kinds && place_selected(tp))
		COUNT(unsupported);
}

static __always_inline void write_left_at_once(__u64 address, struct socket_state *state, __u8 by)
{
	if (config.stack && state->wants_previous) {
		state->wants_previous = false;
		stack_sample(address, state->write_end, true);
	}
	if (state->holding)
		return;
	if (!state->pinned && ++state->calm_writes >= CALM_WRITES)
		socket_remove(address, state);
	else if (by && (!state->writer_task || state->traffic.writes == TRAFFIC_WRITES))
		writer_refresh(state, by);
}

PROCEDURE write_examine(struct tcp_sock *tp, struct write *write)
{
	__u8 by = write->by;
	__u32 write_seq = READ(tp, write_seq);
	bool unsent = write_seq != READ(tp, snd_nxt);
	__u64 address = address_of(tp);
	struct socket_state *state;

	/* TLS offload can push from a softirq, where the current process is a bystander. */
	if (FUNCTION_PROBES && !SK(tp, sk_lock.owned))
		return 0;
	if (FUNCTION_PROBES && is_subflow(tp)) {
		count_unsupported(tp, by);
		return 0;
	}
	/* Under -p anyone's hold may turn out to be on a target's connection. */
	state = socket_use(tp, address, by, unsent && (by || !(config.kinds & NP_BY_NAME)));
	if (config.explain)
		state = explain_use(tp, state) ?: state;
	if (!state)
		return 0;
	if (FUNCTION_PROBES)
		write->bytes = write_seq - state->write_end;
	state->write_end = write_seq;
	state->awaits_reply = false;
	if (by && !config.lean) {
		COUNT(writes);
		traffic_count(tp, state, write->bytes);
		state->sndbuf = SK(tp, sk_sndbuf);
	}
	if (config.explain && state->look.taken && write->bytes)
		explain_write(state, write->bytes);
	if (unsent) {
		state->calm_writes = 0;
		sender_wrote(tp, state, write);
	} else {
		write_left_at_once(address, state, by);
	}
	return 0;
}

/* After a write and its push. */
static __always_inline void on_write(struct tcp_sock *tp, struct write write)
{
	__u32 write_seq = READ(tp, write_seq), snd_nxt = READ(tp, snd_nxt);
	__u64 address = address_of(tp);
	__u8 by;

	if (!HOOKS_ENABLED)
		return;
	by = current_selected();
	if (!config.lean && !config.kinds && place_selected(tp))
		COUNT(writes);
	if (!by && !config.explain) {
		bool subflow = FUNCTION_PROBES && !config.lean && !config.kinds && is_subflow(tp);

		if (write_seq == snd_nxt ? !slot_of(address)->sockets && !subflow
					 : stream_add_write(address, snd_nxt, write_seq))
			return;
	}
	write.by = by;
	write_examine(tp, &write);
}

/* Before a write, so that even the answer to it is followed. Function probes only. */
static __always_inline void on_write_start(struct tcp_sock *tp)
{
	if (HOOKS_ENABLED && !slot_of(address_of(tp))->sockets)
		explain_use(tp, socket_use(tp, address_of(tp), current_selected(), false));
}

/*
 * After tcp_write_xmit(), with the MSS and the options that its Nagle test was given, or after the
 * probe timer has sent. Function probes only.
 */
static __always_inline void on_push_done(struct tcp_sock *tp, __u32 mss, __u32 nonagle,
					 enum trigger trigger)
{
	struct socket_state *state = socket_find(address_of(tp));
	struct send_view view;

	if (!state || (!state->holding && READ(tp, write_seq) == READ(tp, snd_nxt)))
		return;
	view_read(tp, &view);
	if (mss) {
		view.more = (nonagle & NAGLE_CORK) && !(view.nonagle & NAGLE_CORK);
		view.nonagle = nonagle & (view.more ? ~NAGLE_CORK : ~0);
		view.mss = mss;
	}
	sender_follow(tp, state, &view, trigger);
}

static __always_inline bool may_be_watched(const void *sk)
{
	return HOOKS_ENABLED && slot_of(address_of(sk))->sockets;
}

/* Idle sockets would fill the table of a large host; past half full they leave it at once. */
static __always_inline bool entry_is_spare(struct tcp_sock *tp, const struct socket_state *state,
					   const struct segment *segment)
{
	return socket_count > config.max_sockets / 2 && !state->pinned && !state->holding &&
	       segment->ack == READ(tp, write_seq);
}

PROCEDURE arrival_examine(struct tcp_sock *tp, struct sk_buff *skb, bool resumes)
{
	struct socket_state *state = socket_find(address_of(tp)), *explained = NULL;
	struct segment segment;
	bool unsent;

	if (config.explain)
		explained = explain_use(tp, state);
	unsent = state && (state->holding || READ(tp, write_seq) != READ(tp, snd_nxt));
	if (!resumes && !explained &&
	    (!state || (state->pinned && !unsent && !state->awaits_reply)))
		return 0;
	if (!segment_read(skb, &segment))
		return 0;
	if (explained)
		explain_segment(tp, explained, skb, &segment, NP_STEP_ARRIVE);
	if (resumes && segment.bytes)
		receiver_resumed(tp);
	if (!state)
		return 0;
	if (unsent)
		sender_received(tp, state, &segment);
	else if (state->awaits_reply)
		reply_check(tp, state, &segment);
	if (entry_is_spare(tp, state, &segment))
		socket_remove(address_of(tp), state);
	return 0;
}

/* Before an established socket processes a segment. */
static __always_inline void on_arrival(void *sk, struct sk_buff *skb)
{
	struct tcp_sock *tp = tcp_of(sk);
	struct slot *slot = slot_of(address_of(sk));
	bool resumes;

	if (!HOOKS_ENABLED || !tp)
		return;
	resumes = slot_has_expiry(slot) || is_awaited(READ(tp, rcv_nxt));
	if (resumes || slot->sockets || config.explain)
		arrival_examine(tp, skb, resumes);
}

/* A segment is leaving: the ACK state shows it already, the sequence numbers not yet. */
PROCEDURE departure_examine(struct tcp_sock *tp, struct sk_buff *skb)
{
	struct socket_state *state = socket_find(address_of(tp));
	bool explained = config.explain && state && state->look.taken;
	struct segment segment;
	struct send_view view;
	bool sending;

	if (!state)
		return 0;
	/* A write under way that has no hold to end will look for itself. */
	sending = !SEES_PUSHES && (state->holding || (READ(tp, write_seq) == state->write_end &&
						      state->write_end != READ(tp, snd_nxt)));
	if (explained && look_pass(tp, &state->look, NP_STEP_SEND, 0))
		explained = false;
	if ((!explained && !sending) || !segment_read(skb, &segment))
		return 0;
	/* Each stacked device reports the segment again. */
	if (explained && (state->look.kind != NP_STEP_SEND ||
			  state->look.sent_end != segment.seq + segment.bytes)) {
		explain_segment(tp, state, skb, &segment, NP_STEP_SEND);
		state->look.sent_end = segment.seq + segment.bytes;
	}
	if (!sending || !segment.bytes || segment.seq != READ(tp, snd_nxt))
		return 0;
	view_read(tp, &view);
	if (state->holding && seq_after(view.nxt, state->hold.seq))
		hold_abandon(state);
	else if (state->holding && view.nxt != state->hold.seq)
		state->holding = false; /* foreseen at an earlier try to send this same segment */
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

/*
 * The two sharper looks that function probes add under --explain. They are taken only where they
 * could show something: sending changes nothing in ping-pong mode, nor does ordinary data.
 */
static __always_inline void on_segment_prepare(struct tcp_sock *tp)
{
	struct moment moment = { .kind = NP_STEP_PREPARE };
	struct socket_state *state;

	if (ICSK(tp, icsk_ack.pingpong) >= pingpong_threshold(tp))
		return;
	state = socket_find(address_of(tp));
	if (state && state->look.taken)
		explain_look(tp, state, &moment);
}

static __always_inline void on_data_accept(struct tcp_sock *tp)
{
	struct moment moment = { .kind = NP_STEP_ACCEPT, .hints = NP_HINT_DATA | gap_hint(tp) };
	struct socket_state *state;

	if (moment.hints == NP_HINT_DATA && !READ(tp, ecn_flags))
		return;
	state = socket_find(address_of(tp));
	if (!state || !state->look.taken)
		return;
	if (state->look.kind == NP_STEP_ARRIVE)
		moment.hints |= state->look.hints & (NP_HINT_ECN | NP_HINT_FIN | NP_HINT_LARGE);
	explain_look(tp, state, &moment);
}

PROCEDURE read_examine(struct tcp_sock *tp, __u8 by, bool expired)
{
	__u64 address = address_of(tp);
	struct socket_state *state = NULL;

	/* Kernel users such as NFS read from a softirq, and then don't own the socket. */
	if (!SK(tp, sk_lock.owned))
		return 0;
	if (by || config.explain)
		state = socket_use(tp, address, by, false);
	if (expired)
		receiver_read(tp, address);
	state = config.explain ? explain_use(tp, state) : NULL;
	if (state) {
		struct moment moment = { .seq = READ(tp, copied_seq), .kind = NP_STEP_READ };

		moment.must_report = look_note_owner(&state->look);
		explain_look(tp, state, &moment);
	}
	return 0;
}

static __always_inline void on_read(void *sk)
{
	struct tcp_sock *tp;
	bool expired;
	__u8 by;

	if (!HOOKS_ENABLED)
		return;
	by = current_selected();
	expired = slot_has_expiry(slot_of(address_of(sk)));
	if (!by && !expired && !config.explain)
		return;
	tp = tcp_of(sk);
	if (tp)
		read_examine(tp, by, expired);
}

static __always_inline void on_delack_timer(struct tcp_sock *tp)
{
	__u64 address = address_of(tp);
	struct socket_state *state;

	/* MPTCP's own socket has a timer of the same kind. */
	if (!HOOKS_ENABLED || !timer_sends_ack(tp) || !place_selected(tp) || !is_tcp(tp) ||
	    is_subflow(tp))
		return;
	state = socket_find(address);
	receiver_timer(tp, address, state);
	if (config.explain && state && state->look.taken) {
		struct moment moment = { .seq = READ(tp, rcv_nxt), .kind = NP_STEP_TIMER };

		state->look.budget = STALL_STEPS;
		explain_look(tp, state, &moment);
	}
}

/* Before setsockopt() takes effect. */
static __always_inline void on_quickack_option(struct tcp_sock *tp, const int *user_value)
{
	struct moment moment = { .kind = NP_STEP_SEEN };
	struct socket_state *state;
	struct note *note;
	int value;

	if (!HOOKS_ENABLED || bpf_probe_read_user(&value, sizeof(value), user_value))
		return;
	note = note_open(address_of(tp));
	if (note)
		note->quickack = value ? NP_RESUME_QUICKACK_ON : NP_RESUME_QUICKACK_OFF;
	if (!config.explain)
		return;
	state = explain_use(tp, socket_use(tp, address_of(tp), current_selected(), false));
	if (!state)
		return;
	look_note_owner(&state->look);
	explain_look(tp, state, &moment);
	moment = (struct moment){ .kind = NP_STEP_OPTION, .quickack = !!value };
	explain_look(tp, state, &moment);
}

/*
 * The first data is sent and taken before the first write returns, so --explain has to be there
 * from the handshake. Only its start runs in the process that connects.
 */
static __always_inline void handshake_follow(struct tcp_sock *tp, int to)
{
	struct moment moment = { .kind = NP_STEP_SEEN };
	struct socket_state *state = NULL;
	__u64 address = address_of(tp);
	struct note *note;
	__u8 by;

	if (to == TCP_SYN_SENT) {
		by = current_selected();
		note = by ? note_open(address) : NULL;
		if (note)
			note->connector = by;
		return;
	}
	note = bpf_map_lookup_elem(&notes, &address);
	by = note ? note->connector : 0;
	if (by)
		state = socket_add(tp, address);
	if (state)
		socket_claim(state, address, by);
	state = explain_adopt(tp, state);
	if (state)
		explain_look(tp, state, &moment);
}

VERIFIED_ONCE int socket_finish(__u64 address, __u32 released_by, __u64 now)
{
	struct socket_state *state = socket_find(address);

	if (state) {
		sender_finish(address, state, released_by, now);
		socket_remove(address, state);
	}
	return 0;
}

/* Before the new state is stored. */
static __always_inline void on_state_change(void *sk, int from, int to)
{
	struct socket_state *state;
	struct tcp_sock *tp;

	if (!HOOKS_ENABLED)
		return;
	if (config.explain && (to == TCP_SYN_SENT || to == TCP_ESTABLISHED)) {
		tp = tcp_of(sk);
		if (tp && is_tcp(tp))
			handshake_follow(tp, to);
	}
	if (to != TCP_CLOSE && to != TCP_SYN_SENT && to != TCP_SYN_RECV)
		return;
	state = socket_find(address_of(sk));
	tp = state ? tcp_of(sk) : NULL;
	if (!tp)
		return;
	/* An entry at the address of a new connection is one whose end was missed. */
	if (state->holding && (to != TCP_CLOSE || READ(tp, snd_nxt) != state->hold.seq))
		hold_abandon(state);
	socket_finish(address_of(sk), NP_RELEASED_DISCARDED, bpf_ktime_get_ns());
}

#endif

/*
 * For --explain: takes a snapshot of a socket's ACK state at every hook, and reports each that
 * differs from the one before. User space works out why.
 */
#pragma once

#include "state/receiver.h"

#define ECN_MASK 3
#define ECN_CE 3
#define GROWS_WINDOW_BYTES 128

/* What is happening on the socket. */
struct step {
	__u32 seq;
	__u32 bytes;
	__u8 kind;
	__u8 hints;
	__u8 must_report;
	__u8 quickack; /* NP_STEP_OPTION: whether the new value is non-zero */
};

/* The entry of a socket that --explain or a trial follows, made at first sight. */
static __noinline struct socket_state *explain_adopt(struct tcp_sock *tp,
						     struct socket_state *state)
{
	struct socket_state *peer;
	struct np_conn_id id;

	if (!socket_selected(tp))
		return NULL;
	connection_identify(tp, &id);
	peer = peer_find(id);
	if (!end_in_sight(state ? state->scope.claimed : 0, peer ? peer->scope.claimed : 0))
		return NULL;
	if (!state)
		state = socket_enter(tp, 0, NEED_HEALTHY);
	if (state) {
		bystander_clear(state);
		state->scope.until_close = true;
		if (peer)
			state->scope.peer_claimed = peer->scope.claimed;
	}
	return state;
}

static __always_inline struct socket_state *explain_use(struct tcp_sock *tp,
							struct socket_state *state)
{
	if (state && (config.has.trial ? state->scope.until_close : state->snapshot.taken))
		return state;
	return is_connected(tcp_state(tp)) ? explain_adopt(tp, state) : NULL;
}

/* From process context: returns whether another process has taken the socket over. */
static __always_inline bool snapshot_note_owner(struct snapshot *snapshot)
{
	__u32 global_pid = bpf_get_current_pid_tgid() >> 32;

	if (snapshot->global_pid == global_pid)
		return false;
	snapshot->global_pid = global_pid;
	snapshot->pid = current_pid();
	current_comm(snapshot->comm);
	return true;
}

static __noinline __u64 step_report(struct socket_state *state, const struct step *step,
				    const struct np_ack_state *ack)
{
	struct snapshot *snapshot = &state->snapshot;
	__u64 now = bpf_ktime_get_ns();
	struct np_step_event *event;

	if (snapshot->budget)
		snapshot->budget--;
	event = event_open(sizeof(*event), NP_EVENT_STEP, state->fixed.id, step->seq, now);
	if (!event)
		return now;
	event->tuple = state->fixed.tuple;
	event->pid = snapshot->pid;
	event->bytes = step->bytes;
	__builtin_memcpy(event->comm, snapshot->comm, NP_COMM_LEN);
	event->before = snapshot->ack;
	event->after = *ack;
	event->before_ns = snapshot->time_ns;
	event->kind = step->kind;
	event->before_kind = snapshot->kind;
	event->before_hints = snapshot->hints;
	event->in_scope = end_in_scope(state->scope.claimed, state->scope.peer_claimed);
	event->first = !snapshot->taken;
	event_send(event);
	return now;
}

/* Takes the snapshot, and returns true, if two bytes show that there is nothing to report. */
static __always_inline bool snapshot_unchanged(struct tcp_sock *tp, struct snapshot *snapshot,
					       __u8 kind, __u8 hints)
{
	__u8 pingpong = ICSK(tp, icsk_ack.pingpong);

	if (snapshot->budget || ICSK(tp, icsk_ack.quick) != snapshot->ack.quick)
		return false;
	/* Past its threshold the count goes on rising, to no effect. */
	if (pingpong != snapshot->ack.pingpong &&
	    (pingpong < snapshot->ack.pingpong || !(snapshot->ack.flags & NP_ACK_PINGPONG)))
		return false;
	snapshot->ack.pingpong = pingpong;
	snapshot->ack.flags = (snapshot->ack.flags & ~NP_ACK_SCHEDULED) |
			      (ICSK(tp, icsk_ack.pending) & ACK_SCHED) * NP_ACK_SCHEDULED;
	snapshot->time_ns = 0;
	snapshot->kind = kind;
	snapshot->hints = hints;
	return true;
}

PROCEDURE snapshot_take(struct tcp_sock *tp, struct socket_state *state, const struct step *step)
{
	struct snapshot *snapshot = &state->snapshot;
	struct np_ack_state ack;
	__u64 reported_ns = 0;
	bool changed;

	ack_state_read(tp, &ack);
	/* The next hook could come after a reply has undone the option, so apply it here. */
	if (step->kind == NP_STEP_OPTION) {
		ack.pingpong = step->quickack ? 0 : pingpong_threshold(tp);
		ack.flags = (ack.flags & ~NP_ACK_PINGPONG) | (step->quickack ? 0 : NP_ACK_PINGPONG);
	}
	changed = ack_is_quick(&ack) != ack_is_quick(&snapshot->ack) ||
		  ((ack.flags ^ snapshot->ack.flags) & NP_ACK_PINGPONG);
	if (changed || snapshot->budget || step->must_report)
		reported_ns = step_report(state, step, &ack);
	snapshot->time_ns = reported_ns;
	snapshot->ack = ack;
	snapshot->kind = step->kind;
	snapshot->hints = step->hints;
	snapshot->taken = true;
	return 0;
}

static __always_inline void explain_step(struct tcp_sock *tp, struct socket_state *state,
					 const struct step *step)
{
	if (step->must_report || step->kind == NP_STEP_OPTION ||
	    !snapshot_unchanged(tp, &state->snapshot, step->kind, step->hints))
		snapshot_take(tp, state, step);
}

/* A write's hook may run unlocked, so it leaves the chain of snapshots alone. */
static __always_inline void explain_write(struct socket_state *state, __u32 written)
{
	struct step step = { .seq = state->writes.end_seq - written,
			     .bytes = written,
			     .kind = NP_STEP_WRITE };

	if (!config.has.explain || !state->snapshot.taken || !written)
		return;
	if (snapshot_note_owner(&state->snapshot) || state->snapshot.budget)
		step_report(state, &step, &state->snapshot.ack);
}

static __always_inline void explain_read(struct tcp_sock *tp, struct socket_state *state)
{
	struct step step = {}; /* filled later, since Linux 5.10 refuses a nameless constant */

	if (!config.has.explain || !state)
		return;
	step = (struct step){ .seq = READ(tp, copied_seq), .kind = NP_STEP_READ };
	step.must_report = snapshot_note_owner(&state->snapshot);
	explain_step(tp, state, &step);
}

static __always_inline void explain_timer(struct tcp_sock *tp, struct socket_state *state)
{
	if (!config.has.explain || !state || !state->snapshot.taken)
		return;
	state->snapshot.budget = STALL_STEPS;
	explain_step(tp, state, &(struct step){ .seq = READ(tp, rcv_nxt), .kind = NP_STEP_TIMER });
}

static __always_inline __u8 gap_hint(struct tcp_sock *tp)
{
	if (!ICSK_BITS(tp, icsk_ack.ato))
		return NP_HINT_FIRST;
	if ((__u32)bpf_jiffies64() - ICSK(tp, icsk_ack.lrcvtime) > ICSK(tp, icsk_rto))
		return NP_HINT_IDLE;
	return 0;
}

/* Which of the kernel's rules for refilling or stopping quick ACKs this segment will meet. */
static __always_inline __u8 arrival_hints(struct tcp_sock *tp, struct sk_buff *skb,
					  const struct segment *segment)
{
	__u8 hints = segment->flags & TH_FIN ? NP_HINT_FIN : 0;
	__u8 mark, ecn;

	if (!segment->bytes)
		return hints;
	if (!seq_after(segment->seq + segment->bytes, READ(tp, rcv_nxt)) ||
	    !seq_after(READ(tp, rcv_wup) + READ(tp, rcv_wnd), segment->seq))
		return NP_HINT_UNEXPECTED | NP_HINT_DATA;
	hints |= NP_HINT_DATA | (segment->bytes >= GROWS_WINDOW_BYTES) * NP_HINT_LARGE;
	hints |= gap_hint(tp);
	ecn = READ(tp, ecn_flags);
	if (!ecn)
		return hints;
	mark = SKB_CB(skb, ip_dsfield) & ECN_MASK;
	if ((mark == ECN_CE && !(ecn & ECN_DEMAND_CWR)) || (!mark && (ecn & ECN_SEEN)))
		hints |= NP_HINT_ECN;
	return hints;
}

static __always_inline void explain_segment(struct tcp_sock *tp, struct socket_state *state,
					    struct sk_buff *skb, const struct segment *segment,
					    enum np_step_kind kind)
{
	struct step step = { .seq = segment->seq, .bytes = segment->bytes, .kind = kind };

	if (kind != NP_STEP_SEND)
		step.hints = arrival_hints(tp, skb, segment);
	explain_step(tp, state, &step);
}

/*
 * The two sharper snapshots that function probes add under --explain. They are taken only where
 * they could show something: sending changes nothing in ping-pong mode, nor does ordinary data.
 */
static __always_inline void on_segment_prepare(struct tcp_sock *tp)
{
	struct socket_state *state;
	struct step step = {};

	/* As an initialiser it would be a nameless constant, whose BTF Linux 5.10 refuses. */
	step.kind = NP_STEP_PREPARE;
	if (ICSK(tp, icsk_ack.pingpong) >= pingpong_threshold(tp))
		return;
	state = socket_find(address_of(tp));
	if (state && state->snapshot.taken)
		explain_step(tp, state, &step);
}

static __always_inline void on_data_accept(struct tcp_sock *tp)
{
	struct step step = { .kind = NP_STEP_ACCEPT, .hints = NP_HINT_DATA | gap_hint(tp) };
	struct socket_state *state;

	if (step.hints == NP_HINT_DATA && !READ(tp, ecn_flags))
		return;
	state = socket_find(address_of(tp));
	if (!state || !state->snapshot.taken)
		return;
	if (state->snapshot.kind == NP_STEP_ARRIVE)
		step.hints |= state->snapshot.hints & (NP_HINT_ECN | NP_HINT_FIN | NP_HINT_LARGE);
	explain_step(tp, state, &step);
}

/* Before a write, so that even the answer to it is followed. Function probes only. */
static __always_inline void on_write_start(struct tcp_sock *tp)
{
	if (HOOKS_ENABLED && !slot_of(address_of(tp))->sockets)
		explain_use(tp, socket_use(tp, current_selected(), false));
}

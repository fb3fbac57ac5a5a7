/* The hooks of a write and of its push. */
#pragma once

#include "features/counts.h"
#include "features/explain.h"
#include "features/sentinel.h"
#include "state/calm.h"

#define PIPEFUL_BYTES 32768 /* or more: 16 pages, of which the first can be partial */

static __always_inline void count_unsupported(struct tcp_sock *tp, __u8 by)
{
	if (by == config.kinds && socket_selected(tp))
		COUNT(unsupported);
}

static __always_inline void write_left_at_once(struct tcp_sock *tp, struct socket_state *state,
					       __u8 by)
{
	if (state->sender.holding)
		return;
	calm_begin(tp, state, by);
	stack_note_unheld(tp, state, by);
	if (state->writes.unheld < UNHELD_WRITES)
		state->writes.unheld++;
	if (by && (!state->writes.task || state->writes.traffic.writes == NP_TRAFFIC_WRITES))
		writer_refresh(state, by);
}

/* Function probes can size the write that made the entry only by the segments that it left. */
static __always_inline __u32 first_write_bytes(struct tcp_sock *tp)
{
	__u32 end = READ(tp, write_seq), nxt = READ(tp, snd_nxt), sml = READ(tp, snd_sml);
	__u32 una = READ(tp, snd_una);

	if (end != nxt)
		return end - (seq_after(sml, una) && !seq_after(sml, nxt) ? sml : nxt);
	return READ(tp, packets_out) == 1 ? end - una : 0;
}

/*
 * A call can reach the hook in pieces: when it pushes to make room, and for each pipeful of a
 * sendfile(). Asking which call it is costs too much for the agent, on a socket with no stall.
 */
static __always_inline void call_note(struct tcp_sock *tp, struct socket_state *state,
				      const struct write *write)
{
	struct socket_writes *writes = &state->writes;
	bool same_call = FUNCTION_PROBES && writes->goes_on;

	if (writes->call_bytes >= PIPEFUL_BYTES && (config.has.counts || state->stall.has_stalled))
		same_call |= writes->call_segments_in == READ(tp, data_segs_in) &&
			     sendfile_count() >= (__u64)writes->call_bytes + write->bytes;
	if (!same_call) {
		writes->previous_bytes = writes->call_bytes;
		writes->call_bytes = 0;
		writes->call_segments_in = READ(tp, data_segs_in);
	}
	writes->call_bytes += write->bytes;
	if (FUNCTION_PROBES)
		writes->goes_on = !write_is_whole(tp, write->goes_on);
}

PROCEDURE write_examine(struct tcp_sock *tp, struct write *write)
{
	__u8 by = write->by;
	__u32 write_seq = READ(tp, write_seq);
	bool limited = sndbuf_may_limit(tp);
	bool unsent = write_seq != READ(tp, snd_nxt);
	struct socket_state *state;
	bool begins;

	/* TLS offload can push from a softirq, where the current process is a bystander. */
	if (FUNCTION_PROBES && !SK(tp, sk_lock.owned))
		return 0;
	if (FUNCTION_PROBES && is_subflow(tp)) {
		count_unsupported(tp, by);
		return 0;
	}
	/* Under -p anyone's hold may turn out to be on a target's connection. */
	state = socket_use(tp, by,
			   (unsent && (by || !(config.kinds & NP_BY_NAME))) ||
				   (limited && !config.kinds));
	if (FOLLOWS_ALL)
		state = explain_use(tp, state) ?: state;
	if (!state)
		return 0;
	calm_end(tp);
	sentinel_write(state);
	if (state->writes.unseen) {
		state->writes.unseen = false;
		state->writes.end_seq = write_seq;
		state->writes.call_bytes = 0;
	}
	if (FUNCTION_PROBES)
		write->bytes = write_seq - state->writes.end_seq;
	state->writes.end_seq = write_seq;
	if (write->bytes)
		call_note(tp, state, write);
	else if (FUNCTION_PROBES && !state->writes.call_bytes)
		state->writes.call_bytes = first_write_bytes(tp);
	if ((state->stall.awaits & NP_SEQUEL_WRITE) && write->bytes &&
	    write_seq != state->stall.end_seq)
		sequel_report(tp, state, NP_SEQUEL_WRITE);
	if (limited)
		sndbuf_watch(tp, state, by);
	begins = counts_write(tp, state, write);
	explain_write(state, write->bytes);
	exchanges_note(tp, state, by, true, write->bytes);
	trial_write(state, by);
	if (unsent) {
		state->writes.unheld = 0;
		sender_wrote(tp, state, write);
	} else {
		write_left_at_once(tp, state, by);
	}
	if (by)
		call_announce(state);
	if (begins)
		call_answer(state);
	requests_write(tp, state, by);
	return 0;
}

/* The short way: what write_examine() does for a write that left at once. False for any other. */
static __noinline bool write_count(void *sk, __u32 bytes, bool goes_on)
{
	struct socket_state *state = calm_find(sk, bpf_get_current_task());
	struct tcp_sock *tp = state ? tcp_of(sk) : NULL;
	struct write write = { .goes_on = goes_on };
	__u32 write_seq;

	if (!tp || has_unsent(tp) || sndbuf_may_limit(tp) ||
	    (FUNCTION_PROBES && !SK(tp, sk_lock.owned)) ||
	    state->writes.traffic.writes == NP_TRAFFIC_WRITES - 1)
		return false;
	write_seq = READ(tp, write_seq);
	write.by = state->writes.calm_by;
	write.bytes = FUNCTION_PROBES ? write_seq - state->writes.end_seq : bytes;
	if (!write.bytes)
		return false;
	state->writes.end_seq = write_seq;
	call_note(tp, state, &write);
	if (counts_write(tp, state, &write))
		call_answer(state);
	exchange_step(tp, state, true, write.bytes);
	stack_note_unheld(tp, state, write.by);
	call_announce(state);
	request_note_write(tp, state);
	return true;
}

static __always_inline bool write_was_calm(void *sk, __u32 bytes, bool goes_on)
{
	return HOOKS_ENABLED && slot_is_calm(slot_of(address_of(sk))) && HAS_SHORT_WAY &&
	       write_count(sk, bytes, goes_on);
}

/* Returns true if a write by no selected process needs nothing more. */
static __always_inline bool write_pass(void *sk)
{
	__u64 address = address_of(sk);

	return has_unsent(sk) ? stream_add_write(address, sk) : !slot_of(address)->sockets;
}

/* Asked before on_write(), so that most writes leave before its argument is built. */
static __always_inline bool write_matters(void *sk)
{
	return HOOKS_ENABLED &&
	       (FOLLOWS_ALL || COUNTS_ALL || current_selected() || !write_pass(sk));
}

/* After a write and its push. */
static __always_inline void on_write(void *sk, struct write write)
{
	struct tcp_sock *tp = tcp_of(sk);

	if (!tp || (!FUNCTION_PROBES && !is_tcp(tp)))
		return;
	counts_any_write(tp, write.goes_on);
	if (COUNTS_ALL && !FOLLOWS_ALL && !(FUNCTION_PROBES && is_subflow(tp)) &&
	    !sndbuf_may_limit(tp) && write_pass(sk))
		return;
	write.by = current_selected();
	write_examine(tp, &write);
}

/* After tcp_write_xmit(), with what its Nagle test was given; `mss` is 0 after the probe timer. */
PROCEDURE push_examine(void *sk, __u32 mss, __u32 nonagle, enum trigger trigger)
{
	struct socket_state *state = stream_settle(socket_find(address_of(sk)));
	struct tcp_sock *tp = tcp_of(sk);
	struct send_view view;

	if (!state || !tp)
		return 0;
	view_read(tp, &view);
	if (mss) {
		view.more = (nonagle & NAGLE_CORK) && !(view.nonagle & NAGLE_CORK);
		view.nonagle = nonagle & (view.more ? ~NAGLE_CORK : ~0);
		view.mss = mss;
	}
	return sender_follow(tp, state, &view, trigger);
}

/* A push can begin a hold only if it leaves one buffer, and leaves a stream's hold as it was. */
static __always_inline bool push_matters(void *sk)
{
	__u64 address = address_of(sk);
	struct socket_state *state;

	if (!may_be_watched(sk) || stream_still_held(address, sk))
		return false;
	state = table_get(address);
	return state && (state->sender.holding || SK(sk, sk_write_queue.qlen) == 1);
}

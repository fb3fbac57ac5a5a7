/*
 * Ties a stall to the request that it holds up.
 *
 * Only a thread that does one thing at a time is sure: it has read a request, it sleeps on the
 * socket that stalls and on no other, nothing watches the request's socket meanwhile, as an event
 * loop would, and it goes on to answer that request itself.
 */
#pragma once

#include "state/scope.h"

/* Written by its thread, or while that sleeps. One thread can push out another. */
struct serving {
	__u64 outer;  /* the accepted socket that it read last */
	__u64 latest; /* the socket that it used last */
	__u32 thread;
	__u32 first_seq; /* of `outer`, whose address can pass to another */
	__u32 write_seq; /* after this thread's last read or write there */
	__u32 stalls;	 /* since then */
	__u32 rcv_nxt;	 /* there, at the end of the last of those */
};

MAP(servings, ARRAY, __u32, struct serving, SIZED_BY_USER);

static __always_inline struct serving *serving_of(__u32 thread)
{
	return bpf_map_lookup_elem(&servings, &(__u32){ thread % NP_THREADS });
}

static __always_inline int request_note_read(struct tcp_sock *tp, struct socket_state *state)
{
	__u32 thread = bpf_get_current_pid_tgid(), write_seq = READ(tp, write_seq);
	struct serving *serving = serving_of(thread);
	__u64 address = address_of(tp);

	if (!serving)
		return 0;
	if (!state->fixed.tuple.accepted) {
		state->reads.write_seq = write_seq;
	} else if (serving->thread != thread || serving->outer != address ||
		   serving->write_seq != write_seq || state->exchange.answered_ns) {
		if (!state->writes.traffic.exchanges || state->writes.traffic.exchanges == 2)
			state->reads.client_is_selected |= peer_find(state->fixed.id) != NULL;
		*serving = (struct serving){ .outer = address,
					     .thread = thread,
					     .first_seq = state->fixed.id.recv,
					     .write_seq = write_seq };
	} else if (serving->stalls && seq_after(READ(tp, copied_seq), serving->rcv_nxt)) {
		/* The answer needed bytes that came only after those stalls. */
		serving->stalls = 0;
	}
	if (serving->thread == thread)
		serving->latest = address;
	return 0;
}

/* A request has waited for the stalls before each write of its answer, and for no later one. */
static __always_inline int request_note_write(struct tcp_sock *tp, struct socket_state *state)
{
	__u32 thread = bpf_get_current_pid_tgid();
	struct serving *serving = serving_of(thread);

	if (!serving || serving->thread != thread)
		return 0;
	serving->latest = address_of(tp);
	if (serving->outer != serving->latest)
		return 0;
	serving->write_seq = state->writes.end_seq;
	if (serving->stalls && serving->first_seq == state->fixed.id.recv) {
		state->exchange.stalls += serving->stalls;
		state->exchange.thread = current_tid();
	}
	serving->stalls = 0;
	return 0;
}

static __always_inline void requests_read(struct tcp_sock *tp, struct socket_state *state, __u8 by)
{
	if (config.has.requests && by && state)
		request_note_read(tp, state);
}

static __always_inline void requests_write(struct tcp_sock *tp, struct socket_state *state, __u8 by)
{
	if (config.has.requests && by)
		request_note_write(tp, state);
}

/* As a stall of this thread's ends. By probed reads, since either socket may be gone. */
VERIFIED_ONCE int request_charge(__u64 address, __u32 thread)
{
	struct serving *serving = serving_of(thread);
	struct task_struct *sleeper;
	struct tcp_sock *outer;

	if (!serving || serving->thread != thread || !serving->outer || serving->outer == address ||
	    serving->latest != address)
		return false;
	outer = (void *)serving->outer;
	sleeper = sole_sleeper_of(address);
	if (!sleeper || (__u32)BPF_CORE_READ(sleeper, pid) != thread ||
	    first_waiter(queue_of(serving->outer)) ||
	    BPF_CORE_READ(outer, write_seq) != serving->write_seq)
		return false;
	serving->stalls++;
	serving->rcv_nxt = BPF_CORE_READ(outer, rcv_nxt);
	return true;
}

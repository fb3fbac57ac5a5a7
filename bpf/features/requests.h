/*
 * Ties a stall to the request that it holds up, and times slow exchanges.
 *
 * Only a thread that does one thing at a time is sure: it has read a request, it sleeps on the
 * socket that stalls and on no other, nothing watches the request's socket meanwhile, as an event
 * loop would, and it goes on to answer that request itself.
 */
#ifndef NP_BPF_FEATURES_REQUESTS_H
#define NP_BPF_FEATURES_REQUESTS_H

#include "state/scope.h"

/* Written by its thread, or while that sleeps. One thread can push out another. */
struct serving {
	__u64 outer;  /* the accepted socket that it read last; 0 once answered */
	__u64 latest; /* the socket that it used last */
	__u64 came_us;
	__u32 thread;
	__u32 first_seq; /* of `outer`, whose address can pass to another */
	__u32 write_seq;
	__u32 stalls;
};

MAP(servings, ARRAY, __u32, struct serving, SIZED_BY_USER);

static __always_inline struct serving *serving_of(__u32 thread)
{
	return bpf_map_lookup_elem(&servings, &(__u32){ thread % NP_THREADS });
}

/* In the context of a process that uses the socket. */
VERIFIED_ONCE int request_report(__u64 address, __u64 took_us, __u32 flags, __u32 stalls)
{
	struct socket_state *state = table_get(address);
	struct np_exchange_event *event =
		state ? event_open(sizeof(*event), NP_EVENT_EXCHANGE, state->fixed.id, stalls,
				   bpf_ktime_get_ns())
		      : NULL;

	if (!event)
		return 0;
	event->tuple = state->fixed.tuple;
	event->writer = state->sender.hold.writer;
	event->writer.tid = current_tid();
	event->took_ns = NS(took_us);
	event->flags = flags;
	event_send(event);
	return 0;
}

static __always_inline bool may_be_slow(__s32 ticks)
{
	return ticks > 0 && (ticks + 1ULL) * config.tick_us > SLOW_EXCHANGE_US;
}

/* TCP's times of the last data are in jiffies. Its finer ones are better, if they agree. */
static __always_inline void reply_time(struct tcp_sock *tp)
{
	__s32 ticks = ICSK(tp, icsk_ack.lrcvtime) - READ(tp, lsndtime);
	__u64 coarse = (__u64)ticks * config.tick_us, fine;

	if (!may_be_slow(ticks))
		return;
	fine = READ(tp, tcp_mstamp) - READ(tp, first_tx_mstamp);
	request_report(address_of(tp),
		       fine - coarse + config.tick_us < 2ULL * config.tick_us ? fine : coarse,
		       NP_EXCHANGE_SLOW, 0);
}

PROCEDURE request_note_read(struct tcp_sock *tp, struct socket_state *state)
{
	__u32 thread = bpf_get_current_pid_tgid(), write_seq = READ(tp, write_seq);
	struct serving *serving = serving_of(thread);
	__u64 address = address_of(tp);

	if (!serving)
		return 0;
	if (!state->fixed.tuple.accepted) {
		if (state->reads.write_seq != write_seq && state->writes.traffic.exchanges)
			reply_time(tp);
		state->reads.write_seq = write_seq;
	} else if (serving->thread != thread || serving->outer != address ||
		   serving->write_seq != write_seq) {
		if (!state->writes.traffic.exchanges || state->writes.traffic.exchanges == 2)
			state->reads.client_is_selected |= peer_find(state->fixed.id) != NULL;
		*serving = (struct serving){ .outer = address,
					     .came_us = READ(tp, tcp_mstamp),
					     .thread = thread,
					     .first_seq = state->fixed.id.recv,
					     .write_seq = write_seq };
	}
	if (serving->thread == thread)
		serving->latest = address;
	return 0;
}

PROCEDURE request_note_write(struct tcp_sock *tp, struct socket_state *state, bool begins)
{
	__u32 thread = bpf_get_current_pid_tgid();
	struct serving *serving = serving_of(thread);
	__u64 address = address_of(tp);

	/* A server further down the chain is timed by its caller. */
	if (begins && state->fixed.tuple.accepted && state->scope.claimed != NP_BY_CALL) {
		__s32 ticks = (__u32)bpf_jiffies64() - ICSK(tp, icsk_ack.lrcvtime);

		if (may_be_slow(ticks) && READ(tp, data_segs_in))
			request_report(address, (__u64)ticks * config.tick_us, NP_EXCHANGE_SLOW, 0);
	}
	if (!serving || serving->thread != thread)
		return 0;
	serving->latest = address;
	if (serving->outer != address)
		return 0;
	serving->outer = 0;
	if (serving->stalls && begins && serving->first_seq == state->fixed.id.recv)
		request_report(address, bpf_ktime_get_ns() / 1000 - serving->came_us,
			       NP_EXCHANGE_DELAYED, serving->stalls);
	return 0;
}

static __always_inline void requests_read(struct tcp_sock *tp, struct socket_state *state, __u8 by)
{
	if (config.has.requests && by && state)
		request_note_read(tp, state);
}

static __always_inline void requests_write(struct tcp_sock *tp, struct socket_state *state, __u8 by,
					   bool begins)
{
	if (config.has.requests && by)
		request_note_write(tp, state, begins);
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
	return true;
}

#endif

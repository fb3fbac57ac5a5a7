/*
 * Times exchanges. A client's runs from its first write to its last read, and a server's from the
 * arrival of a request until its last write has left. So each ends only as the next begins.
 */
#pragma once

#include "features/trial.h"

#define SAMPLE_PORTS 64
#define UNSAMPLED 256

/* Of quick exchanges all are sent at first, then one in two, then one in four. */
struct sampling {
	__u64 count;
	__u64 shift;
};

MAP(samplings, PERCPU_ARRAY, __u32, struct sampling, SAMPLE_PORTS);

VERIFIED_ONCE int exchange_report(__u64 address, __u64 ended_ns, __u32 flags, __u32 count)
{
	struct socket_state *state = table_get(address);
	struct np_exchange_event *event = state ? event_open(sizeof(*event), NP_EVENT_EXCHANGE,
							     state->fixed.id, count, ended_ns)
						: NULL;

	if (!event)
		return 0;
	event->tuple = state->fixed.tuple;
	event->writer = state->sender.hold.writer;
	event->writer.tid = state->exchange.thread;
	event->took_ns = ended_ns - state->exchange.began_ns;
	event->flags = flags;
	event_send(event);
	return 0;
}

/* Returns how many exchanges this one is to stand for, or 0. The hash falls into no program's
 * rhythm. */
static __always_inline __u32 exchange_weight(const struct np_tuple *tuple, __u64 took_ns)
{
	__u32 key = (tuple->accepted ? tuple->local_port : tuple->remote_port) % SAMPLE_PORTS;
	struct sampling *sampling;

	if (took_ns >= NS(SLOW_EXCHANGE_US))
		return 1;
	sampling = bpf_map_lookup_elem(&samplings, &key);
	if (!sampling)
		return 0;
	sampling->shift += ++sampling->count >> sampling->shift > UNSAMPLED;
	return address_hash(sampling->count, 32) >> (32 - sampling->shift) ? 0
									   : 1 << sampling->shift;
}

/* Reads nothing from the socket, which may be gone. */
PROCEDURE exchange_end(struct socket_state *state)
{
	struct socket_exchange *exchange = &state->exchange;
	struct np_traffic *traffic = &state->writes.traffic;
	__u64 ended_ns = MAX(exchange->answered_ns, state->sender.released_ns);
	__s64 took_ns = (__s64)(ended_ns - exchange->began_ns);
	__u32 weight;

	if (!exchange->answered_ns || took_ns <= 0)
		return 0;
	if (config.has.trial)
		trial_report(state->fixed.address, ended_ns, 0);
	if (exchange->stalls)
		exchange_report(state->fixed.address, ended_ns, NP_EXCHANGE_DELAYED,
				exchange->stalls);
	/* A server is timed by its caller, where the trace has that. */
	if (!config.has.requests || state->scope.claimed == NP_BY_CALL ||
	    state->reads.client_is_selected)
		return 0;
	traffic->answered++;
	traffic->total_ns += took_ns;
	traffic->held_ns += MIN(state->pair.held_ns, (__u64)took_ns);
	weight = exchange_weight(&state->fixed.tuple, took_ns);
	return weight ? exchange_report(state->fixed.address, ended_ns, NP_EXCHANGE_SAMPLE, weight)
		      : 0;
}

/* The hooks run late, so TCP's own stamps say better when the request left or came. */
static __always_inline __u64 exchange_start_ns(struct tcp_sock *tp,
					       const struct socket_state *state, __u32 bytes)
{
	if (state->fixed.tuple.accepted)
		return NS(READ(tp, tcp_mstamp));
	if (!FUNCTION_PROBES && state->arrivals.write_seq == state->writes.end_seq - bytes &&
	    state->arrivals.write_ns)
		return state->arrivals.write_ns;
	return has_unsent(tp) ? bpf_ktime_get_ns() : NS(READ(tp, first_tx_mstamp));
}

/* After each write, of this many bytes, and each read. */
static __always_inline void exchange_step(struct tcp_sock *tp, struct socket_state *state,
					  bool is_write, __u32 bytes)
{
	struct socket_exchange *exchange = &state->exchange;
	__u64 began_ns;

	if (is_write == !!state->fixed.tuple.accepted) {
		exchange->answered_ns = exchange->began_ns ? bpf_ktime_get_ns() : 0;
	} else if (exchange->answered_ns || !exchange->began_ns) {
		exchange_end(state);
		began_ns = exchange_start_ns(tp, state, bytes);
		*exchange = (struct socket_exchange){ .began_ns = MAX(began_ns,
								      exchange->answered_ns) };
		state->pair.held_ns = 0;
	}
}

static __always_inline void exchanges_note(struct tcp_sock *tp, struct socket_state *state, __u8 by,
					   bool is_write, __u32 bytes)
{
	if (config.has.trial)
		trial_step(tp, state, is_write);
	if (config.has.trial || (config.has.requests && by))
		exchange_step(tp, state, is_write, bytes);
}

/* A wait at either end of a connection is one for both. */
#define PAIR_ADD(state, field, amount)                                                             \
	do {                                                                                       \
		struct socket_state *peer_ = peer_find((state)->fixed.id);                         \
		(state)->pair.field += (amount);                                                   \
		if (peer_)                                                                         \
			peer_->pair.field += (amount);                                             \
	} while (0)

/* Before a segment is processed, while bytes are unsent or more than one segment is in flight. */
PROCEDURE exchange_arrival(struct tcp_sock *tp, struct socket_state *state, __u32 ack)
{
	struct socket_arrivals *seen = &state->arrivals;
	__u32 jiffies = bpf_jiffies64(), since = READ(tp, chrono_start);
	__u64 oldest = address_of(READ(tp, tsorted_sent_queue.next)) -
		       bpf_core_field_offset(struct sk_buff, tcp_tsorted_anchor);

	if (ack == READ(tp, snd_una) && READ(tp, packets_out) > 1 && seen->gap_seq != ack) {
		seen->gap_seq = ack;
		seen->gap_ns = PEEK(sk_buff, oldest, skb_mstamp_ns);
	}
	if (!has_unsent(tp))
		return 0;
	/* A write that blocks reaches a tracepoint only at its end. */
	if (!FUNCTION_PROBES && READ(tp, write_seq) != state->writes.end_seq &&
	    seen->write_seq != state->writes.end_seq) {
		seen->write_seq = state->writes.end_seq;
		seen->write_ns = bpf_ktime_get_ns() - jiffies_ns(jiffies - since);
	}
	if (READ_BITS(tp, chrono_type) != CHRONO_RWND_LIMITED || state->sender.holding)
		return 0;
	if (seen->window_jiffies && seq_after(seen->window_jiffies, since))
		since = seen->window_jiffies;
	seen->window_jiffies = jiffies;
	if (jiffies != since)
		PAIR_ADD(state, window_us, (__u64)(jiffies - since) * config.tick_us);
	return 0;
}

static __always_inline void exchanges_arrival(struct tcp_sock *tp, struct socket_state *state,
					      struct sk_buff *skb)
{
	if ((config.has.requests || config.has.trial) && state &&
	    (has_unsent(tp) || READ(tp, packets_out) > 1))
		exchange_arrival(tp, state, SKB_CB(skb, ack_seq));
}

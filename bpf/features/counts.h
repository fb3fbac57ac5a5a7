/* What a trace counts of healthy traffic: writes, exchanges, and waits for a full send buffer. */
#pragma once

#include "state/receiver.h"

MAP(presences, ARRAY, __u32, __u64, SIZED_BY_USER);

/* A write that waits for room pushes more than once, and is counted at its last push. */
static __always_inline bool write_is_whole(struct tcp_sock *tp, bool goes_on)
{
	return !goes_on || READ_BITS(tp, nonagle) == NAGLE_PUSH;
}

/* Returns whether the write begins an exchange. */
static __always_inline bool counts_write(struct tcp_sock *tp, struct socket_state *state,
					 const struct write *write)
{
	struct np_traffic *traffic = &state->writes.traffic;
	__u32 copied_seq;
	bool whole, begins;

	if (!config.has.counts || !write->by)
		return false;
	whole = write_is_whole(tp, write->goes_on);
	if (state->scope.claimed != NP_BY_CALL)
		COUNT_MANY(writes, whole);
	/* Reads divide them, not arrivals: the reply to a write can come before its hook runs. */
	copied_seq = READ(tp, copied_seq);
	begins = !traffic->exchanges || copied_seq != state->writes.copied_seq;
	state->writes.copied_seq = copied_seq;
	traffic->exchanges += begins;
	traffic->writes += whole;
	/* Function probes can size the write that made the entry only by what is in flight. */
	traffic->bytes += write->bytes || traffic->bytes
				  ? write->bytes
				  : state->writes.end_seq - READ(tp, snd_una);
	traffic->segments_out = READ(tp, data_segs_out) - state->fixed.first_segments_out;
	traffic->segments_in = READ(tp, data_segs_in) - state->fixed.first_segments_in;
	traffic->nodelay = READ_BITS(tp, nonagle) & NAGLE_OFF;
	if (!traffic->header_bytes)
		traffic->header_bytes =
			READ(tp, tcp_header_len) + (is_ipv4(&state->fixed.tuple) ? 20 : 40);
	return begins;
}

static __always_inline bool sndbuf_may_limit(struct tcp_sock *tp)
{
	return config.has.counts &&
	       (READ_BITS((struct sock *)tp, sk_userlocks) & SOCK_SNDBUF_LOCK) &&
	       sndbuf_is_full(tp);
}

/* From here on, each ACK is asked whether the writer was waiting for the room that it frees. */
static __always_inline void sndbuf_watch(struct tcp_sock *tp, struct socket_state *state, __u8 by)
{
	if (state->sender.holding || state->writes.traffic.sndbuf)
		return;
	writer_refresh(state, by);
	if (!hold_in_scope(state))
		return;
	state->scope.until_close = true;
	state->writes.traffic.sndbuf = SK(tp, sk_sndbuf);
}

/*
 * TCP has sent all that it was given, and the writer is waiting to give it more. The kernel's own
 * clock for this starts only at a send, and so misses a write that blocks before it copies a byte.
 */
static __always_inline void sndbuf_count(struct tcp_sock *tp, struct socket_state *state)
{
	__u32 now = bpf_jiffies64(), since = READ(tp, lsndtime);

	if (has_unsent(tp) || !waits_for_sndbuf(address_of(tp)))
		return;
	if (state->arrivals.limited_jiffies && seq_after(state->arrivals.limited_jiffies, since))
		since = state->arrivals.limited_jiffies;
	state->arrivals.limited_jiffies = now;
	state->arrivals.limited_us += (__u64)(now - since) * config.tick_us;
}

static __always_inline void counts_arrival(struct tcp_sock *tp, struct socket_state *state)
{
	if (!config.has.counts || !state)
		return;
	if (sent_unprompted(tp))
		pace_count(&state->pair.unprompted, 1);
	if (state->writes.traffic.sndbuf)
		sndbuf_count(tp, state);
}

/*
 * Without a scope of processes, healthy sockets have no entry. A baseline must still know who sent
 * anything, so each process reports its first write to each service.
 */
PROCEDURE presence_report(struct tcp_sock *tp)
{
	bool accepted = SK(tp, sk_max_ack_backlog);
	__u64 mark = (bpf_get_current_pid_tgid() >> 32 << 17 | accepted << 16 |
		      (accepted ? local_port(tp) : remote_port(tp)));
	__u64 *seen =
		bpf_map_lookup_elem(&presences, &(__u32){ address_hash(mark, NP_PRESENCE_BITS) });
	struct np_traffic_event *event;
	struct np_process writer = {};

	if (!seen || *seen == mark)
		return 0;
	*seen = mark;
	process_read(&writer);
	event = event_open(sizeof(*event), NP_EVENT_TRAFFIC, (struct np_conn_id){}, 0,
			   bpf_ktime_get_ns());
	if (!event)
		return 0;
	tuple_read(tp, &event->tuple);
	event->tuple.accepted = accepted;
	event->writer = writer;
	event_send(event);
	return 0;
}

/* Whether every write is counted, and not just those of the processes in scope. */
#define COUNTS_ALL (config.has.counts && !config.kinds)

static __always_inline void counts_any_write(struct tcp_sock *tp, bool goes_on)
{
	if (!COUNTS_ALL || !socket_selected(tp))
		return;
	COUNT_MANY(writes, write_is_whole(tp, goes_on));
	presence_report(tp);
}

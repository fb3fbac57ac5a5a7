/* What a sender tells user space: a hold that is over, the reply to it, and its traffic. */
#pragma once

#include "features/calls.h"
#include "features/exchanges.h"
#include "features/requests.h"
#include "features/stack.h"
#include "kernel/segment.h"
#include "state/readers.h"

#define AWAITED_SLOTS 4096
#define STALL_STEPS 32

/* The first bytes of stalls that have just ended, so that a local receiver knows to speak up. */
static __u32 awaited[AWAITED_SLOTS];
static __u32 stall_jiffies;
static struct np_hold_event blank_event;

static __always_inline void hold_describe(struct np_hold_event *event,
					  const struct socket_state *state, __u32 released_by)
{
	struct tcp_sock *tp = (void *)state->fixed.address;
	__u32 rtt = BPF_CORE_READ(tp, rtt_min.s[0].v);

	tuple_describe(&event->tuple, state);
	event->hold = state->sender.hold;
	/* The rest of the list is left from earlier holds. */
	for (__u32 i = 0; i < NP_HELD_WRITES; i++)
		if (i >= event->hold.writes)
			event->hold.write_bytes[i] = 0;
	event->earlier_stalls = state->stall.earlier;
	event->min_rtt_us = rtt == ~0U ? 0 : rtt;
	event->released_by = released_by;
	event->is_plain = state->sender.is_plain;
	event->writer_ran_us = task_ran_us(&state->sender.writer);
	event->reader_ran_us = task_ran_us(&state->sender.reader);
	event->reader_came_late =
		!state->sender.reader.task &&
		bpf_ktime_get_ns() - reader_of(state).since_ns < NS(NEGLIGIBLE_US);
	event->overhears =
		is_recent(*overheard_from(state->writes.task >> 32, &state->fixed.tuple));
}

static __always_inline void unclaimed_keep(struct socket_state *state, __u32 released_by, __u64 now)
{
	struct np_conn_id key = id_of_peer(state->fixed.id);
	struct np_hold_event *event;

	bpf_map_update_elem(&unclaimed, &key, &blank_event, BPF_NOEXIST);
	event = bpf_map_lookup_elem(&unclaimed, &key);
	if (!event)
		return;
	state->sender.hold.displaced = event->head.time_ns ? event->hold.displaced + 1 : 0;
	event->head = (struct np_header){ .time_ns = now,
					  .id = state->fixed.id,
					  .type = NP_EVENT_HOLD,
					  .seq = state->sender.hold.seq };
	hold_describe(event, state, released_by);
}

/* By probed reads, here and in the next: at the end of a trace, the socket may be gone. */
static __always_inline __u8 stall_flags(__u64 address)
{
	struct tcp_sock *tp = (void *)address;
	__u32 heard = BPF_CORE_READ((struct inet_connection_sock *)tp, icsk_ack.lrcvtime);
	bool one_way =
		!BPF_CORE_READ(tp, data_segs_in) || (__u32)bpf_jiffies64() - heard >= config.hz;

	return has_sleeper(address) * NP_HOLD_ASLEEP | one_way * NP_HOLD_ONE_WAY |
	       !BPF_CORE_READ_BITFIELD_PROBED(tp, rx_opt.sack_ok) * NP_HOLD_NO_SACK;
}

static __always_inline void last_write_settle(struct np_hold *hold)
{
	__u32 ticks = (__u32)bpf_jiffies64() - hold->last_write_jiffies;
	__u64 latest = bpf_ktime_get_ns() - jiffies_ns(ticks ? ticks - 1 : 0);

	if (hold->held_by == NP_HELD_NAGLE && hold->writes > 1 && latest > hold->last_write_ns)
		hold->last_write_ns = latest;
}

static __always_inline void stall_note(struct socket_state *state, __u64 address)
{
	struct tcp_sock *tp = (void *)address;
	__u32 segments_in = BPF_CORE_READ(tp, data_segs_in);
	struct socket_state *peer = config.has.counts ? peer_find(state->fixed.id) : NULL;
	struct socket_stall *stall = &state->stall;

	last_write_settle(&state->sender.hold);
	state->pair.either_stalled = true;
	if (peer)
		peer->pair.either_stalled = true;
	if (!stall->has_stalled || stall->segments_in != segments_in)
		stall->earlier = 0;
	else if (stall->earlier < 0xffff)
		stall->earlier++;
	stall->segments_in = segments_in;
	stall->retransmits = state->sender.retransmits;
	stall->jiffies = jiffies_stamp();
	stall->seq = state->sender.hold.seq;
	stall->end_seq = state->sender.hold.end_seq;
	state->sender.hold.flags |=
		stall_flags(address) | !writer_is_named(state) * NP_HOLD_UNNAMED;
}

static __always_inline void stall_announce(__u32 seq)
{
	awaited[seq % AWAITED_SLOTS] = seq;
	if (stall_jiffies != jiffies_stamp())
		stall_jiffies = jiffies_stamp();
}

VERIFIED_ONCE int stall_report(__u64 address, __u32 released_by, __u64 now)
{
	struct socket_state *state = table_get(address);
	struct np_hold_event *event;

	if (!state)
		return 0;
	peer_refresh(state);
	stall_note(state, address);
	if (!hold_in_scope(state)) {
		if ((config.kinds & NP_BY_PID) &&
		    (state->writes.named || !(config.kinds & NP_BY_NAME)))
			unclaimed_keep(state, released_by, now);
		return 0;
	}
	COUNT(holds);
	stall_announce(state->sender.hold.seq);
	if (config.has.stack && !state->stall.has_stalled)
		fresh_notes_renew();
	state->stall.has_stalled = true;
	state->stall.awaits = NP_SEQUEL_WRITE | NP_SEQUEL_DATA | NP_SEQUEL_CLOSE |
			      (released_by == NP_RELEASED_TIMER) * NP_SEQUEL_ACK;
	state->snapshot.budget = STALL_STEPS;
	if (config.has.requests && request_charge(address, (__u32)state->writes.task))
		state->sender.hold.flags |= NP_HOLD_CHARGED;
	event = event_open(sizeof(*event), NP_EVENT_HOLD, state->fixed.id, state->sender.hold.seq,
			   now);
	if (event) {
		hold_describe(event, state, released_by);
		event_send(event);
	}
	return 0;
}

/* Signed: under pacing a hold starts in the future. */
static __always_inline bool hold_is_stall(const struct socket_state *state, __u64 now)
{
	return (__s64)(now - state->sender.hold.start_ns) >= (__s64)config.min_ns;
}

static __always_inline void hold_end(__u64 address, struct socket_state *state, __u32 released_by,
				     __u64 now)
{
	if (state->sender.deferred_release) {
		released_by = state->sender.deferred_release;
		now = state->sender.deferred_ns;
	}
	if (hold_is_stall(state, now)) {
		stall_report(address, released_by, now);
		if (config.has.stack && hold_in_scope(state))
			stacks_send(state, true);
	} else if (hold_in_scope(state)) {
		COUNT(holds);
	}
	if (config.has.requests && (__s64)(now - state->sender.hold.start_ns) > 0 &&
	    hold_in_scope(state))
		PAIR_ADD(state, held_ns, now - state->sender.hold.start_ns);
	state->sender.released_ns = now;
	state->sender.holding = false;
}

VERIFIED_ONCE int abandoned_count(__u64 address)
{
	__u64 sent_ns = BPF_CORE_READ((struct tcp_sock *)address, tcp_wstamp_ns);
	struct socket_state *state = table_get(address);

	/* They left with its last segment at the latest, unless it is another socket by now. */
	if (state && hold_in_scope(state) &&
	    hold_is_stall(state,
			  sent_ns > state->sender.hold.start_ns ? sent_ns : bpf_ktime_get_ns()))
		COUNT(abandoned);
	return 0;
}

/* The bytes have left unseen, so the hold's length is not known and must not be guessed. */
static __always_inline void hold_abandon(struct socket_state *state)
{
	state->sender.holding = false;
	abandoned_count(state->fixed.address);
}

static __always_inline bool loss_showing(struct tcp_sock *tp)
{
	return READ(tp, sacked_out) || READ(tp, lost_out) || READ(tp, retrans_out) ||
	       ICSK_BITS(tp, icsk_ca_state) >= CA_RECOVERY;
}

PROCEDURE sequel_report(struct tcp_sock *tp, struct socket_state *state, __u32 kinds)
{
	bool is_server = state->fixed.tuple.accepted, is_away = task_is_away(&state->sender.writer);
	struct np_sequel_event *event;

	state->stall.awaits &= kinds & (NP_SEQUEL_DATA | NP_SEQUEL_CLOSE) ? 0 : ~kinds;
	event = event_open(sizeof(*event), NP_EVENT_SEQUEL, state->fixed.id, state->stall.seq,
			   bpf_ktime_get_ns());
	if (!event)
		return 0;
	event->kinds = kinds;
	event->flags = has_sleeper(address_of(tp)) * NP_HOLD_ASLEEP |
		       (READ(tp, total_retrans) != state->stall.retransmits || loss_showing(tp)) *
			       NP_HOLD_LOSS;
	if (is_nonblocking(address_of(tp)) ? is_server || !is_away : is_server && !is_away)
		event->flags |= NP_SEQUEL_IN_LOOP;
	event_send(event);
	return 0;
}

static __always_inline bool sequel_is_due(const struct socket_state *state)
{
	return state->stall.awaits && is_recent(state->stall.jiffies);
}

static __always_inline void sequel_check(struct tcp_sock *tp, struct socket_state *state,
					 const struct segment *segment)
{
	__u32 kinds = NP_SEQUEL_ACK | !!segment->bytes * NP_SEQUEL_DATA |
		      !!(segment->flags & (TH_FIN | TH_RST)) * NP_SEQUEL_CLOSE;

	/* After a sentinel's stall, no hook may have seen the write. */
	if (config.has.sentinels && !state->stall.has_stalled &&
	    READ(tp, write_seq) != state->stall.end_seq)
		kinds |= state->stall.awaits & NP_SEQUEL_WRITE;
	if ((kinds & state->stall.awaits) && !seq_after(state->stall.end_seq, segment->ack))
		sequel_report(tp, state, kinds);
}

/* When a socket closes or the trace ends. Reads nothing from the socket, which may be gone. */
static __always_inline void sender_finish(__u64 address, struct socket_state *state,
					  __u32 released_by, __u64 now)
{
	struct np_traffic_event *event;

	if (state->sender.holding) {
		hold_end(address, state, released_by, now);
		state->exchange.answered_ns *= !config.has.trial;
	}
	if (config.has.trial || config.has.requests)
		exchange_end(state);
	if (!(state->writes.traffic.writes | state->writes.traffic.sndbuf) ||
	    !(hold_in_scope(state) | (state->scope.claimed & NP_BY_CALL)))
		return;
	event = event_open(sizeof(*event), NP_EVENT_TRAFFIC, state->fixed.id, 0, now);
	if (!event)
		return;
	tuple_describe(&event->tuple, state);
	event->writer = state->sender.hold.writer;
	event->traffic = state->writes.traffic;
	event->traffic.stalled = state->pair.either_stalled && hold_in_scope(state);
	event->traffic.sndbuf_limited_us = state->arrivals.limited_us;
	event->traffic.window_us = state->pair.window_us;
	if (config.has.calls)
		event->traffic.flags = call_flags(state);
	event_send(event);
}

VERIFIED_ONCE int socket_finish(__u64 address, __u32 released_by, __u64 now)
{
	struct socket_state *state = stream_settle(socket_find(address));

	if (state) {
		sender_finish(address, state, released_by, now);
		socket_remove(address, state);
	}
	return 0;
}

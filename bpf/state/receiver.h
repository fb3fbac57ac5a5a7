/* The receiver's state machine: a real delayed-ACK expiry, the data after it, and its reader. */
#pragma once

#include "state/sender.h"

struct expiry {
	__u64 timer_ns; /* 0 once reported */
	struct np_conn_id id;
	__u32 rcv_nxt;
	__u32 segments_out;
	__u32 ack_delay_us;
	struct np_ack_state ack;
	__u32 reader_seq; /* with wants_reader: the data whose reader that is */
	__u16 flags;	  /* NP_RESUME_ flags */
	__u16 wants_reader;
};

/* Most expiries lead to nothing, and matter for a round trip only: the oldest may be dropped. */
MAP(expiries, LRU_HASH, __u64, struct expiry, SIZED_BY_USER);

static __always_inline bool slot_has_expiry(const struct slot *slot)
{
	return is_recent(slot->timer_jiffies);
}

static __always_inline void expiry_store(__u64 address, const struct expiry *expiry)
{
	if (bpf_map_update_elem(&expiries, &address, expiry, BPF_ANY))
		COUNT(lost_table);
	slot_of(address)->timer_jiffies = jiffies_stamp();
}

PROCEDURE ack_state_read(struct tcp_sock *tp, struct np_ack_state *ack)
{
	__u32 ato = ICSK_BITS(tp, icsk_ack.ato);
	__u8 pending = ICSK(tp, icsk_ack.pending), state = tcp_state(tp);

	ack->quick = ICSK(tp, icsk_ack.quick);
	ack->pingpong = ICSK(tp, icsk_ack.pingpong);
	ack->ato = ato > 255 ? 255 : ato;
	ack->flags =
		(ack->pingpong >= pingpong_threshold(tp)) * NP_ACK_PINGPONG |
		route_has_quickack(tp) * NP_ACK_ROUTE | (pending & ACK_SCHED) * NP_ACK_SCHEDULED |
		!!(pending & ACK_PUSHED) * NP_ACK_SHORT |
		!!READ(tp, data_segs_out) * NP_ACK_REPLIED |
		(SK(tp, sk_backlog.rmem_alloc.counter) >= SK(tp, sk_rcvbuf) >> 1) * NP_ACK_CROWDED |
		(state == TCP_CLOSE_WAIT || state == TCP_LAST_ACK) * NP_ACK_PEER_FIN;
	return 0;
}

/* Sending an ACK leaves the timer running, so most firings find nothing to do. */
static __always_inline bool timer_sends_ack(struct tcp_sock *tp)
{
	return (ICSK(tp, icsk_ack.pending) & (ACK_SCHED | ACK_TIMER)) == (ACK_SCHED | ACK_TIMER) &&
	       !READ(tp, compressed_ack) && is_connected(tcp_state(tp)) && ack_deadline_passed(tp);
}

/* The arrival is kept in jiffies. The socket's microsecond clock is better, if it agrees. */
static __always_inline __u32 since_data_us(struct tcp_sock *tp, __u64 now)
{
	__u32 coarse = ((__u32)bpf_jiffies64() - ICSK(tp, icsk_ack.lrcvtime)) * config.tick_us;
	__u32 fine = now / 1000 - READ(tp, tcp_mstamp);

	return fine + config.tick_us > coarse ? fine : coarse;
}

static __always_inline __u32 reply_delay_us(struct tcp_sock *tp)
{
	__s32 jiffies = READ(tp, lsndtime) - ICSK(tp, icsk_ack.lrcvtime);

	return jiffies > 0 ? jiffies * config.tick_us : 0;
}

static __always_inline void pace_count(__u16 *count, int change)
{
	if (*count != 0xffff && (*count || change > 0))
		*count += change;
}

/* As an ACK comes: it had not waited for the one before, or had sat idle long after it. */
static __always_inline bool sent_unprompted(struct tcp_sock *tp)
{
	__u32 acked = READ(tp, rcv_tstamp), out = READ(tp, packets_out);

	return out > 1 || (out && (__s32)(READ(tp, lsndtime) - acked) > (__s32)(config.hz / 50) &&
			   seq_after(acked, ICSK(tp, icsk_ack.lrcvtime)));
}

/* What can be said from here about the sender, whose own report may never come. */
static __always_inline void resume_add_sender(struct np_resume_event *event,
					      struct socket_state *peer, __u8 claimed)
{
	struct sock *sender;

	if (end_in_scope(peer ? peer->scope.claimed : 0, claimed) &&
	    (peer || is_loopback(&event->tuple)))
		event->flags |= NP_RESUME_SENDER_TRACED;
	if (!peer || !peer->writes.task || peer->sender.holding ||
	    peer->sender.released_ns >= event->timer_ns)
		return;
	event->flags |= NP_RESUME_SENDER_FREE;
	/* The timer counted itself as let pass. */
	if (event->head.time_ns - event->timer_ns < event->min_rtt_us * 1000ULL + NS(BURST_US)) {
		pace_count(&peer->pair.prompted, 1);
		pace_count(&peer->pair.unprompted, -1);
	}
	event->sender_prompted = peer->pair.prompted;
	event->sender_unprompted = peer->pair.unprompted;
	sender = (void *)peer->fixed.address;
	event->sender_sndbuf = BPF_CORE_READ(sender, sk_sndbuf);
	event->sender_pid = peer->sender.hold.writer.pid;
	__builtin_memcpy(event->sender, peer->sender.hold.writer.comm, NP_COMM_LEN);
}

PROCEDURE resume_report(struct tcp_sock *tp, const struct expiry *expiry, __u32 flags, __u64 now)
{
	struct socket_state *own = socket_find(address_of(tp)), *peer = peer_find(expiry->id);
	__u8 claimed = own ? own->scope.claimed : 0;
	struct np_resume_event *event;
	struct np_conn_id id;

	event = event_open(sizeof(*event), NP_EVENT_RESUME, expiry->id, expiry->rcv_nxt, now);
	if (!event)
		return 0;
	event->tuple.accepted = connection_identify(tp, &id);
	tuple_read(tp, &event->tuple);
	event->tuple.by_call = ends_in_chain(claimed, peer ? peer->scope.claimed : 0) &&
			       !end_is_selected(claimed, peer ? peer->scope.claimed : 0);
	event->timer_ns = expiry->timer_ns;
	event->ack_delay_us = expiry->ack_delay_us;
	event->reply_delay_us = reply_delay_us(tp);
	event->min_rtt_us = min_rtt_us(tp);
	event->ack = expiry->ack;
	event->flags = flags | expiry->flags |
		       end_in_scope(claimed, peer ? peer->scope.claimed : 0) * NP_RESUME_IN_SCOPE |
		       (READ_BITS(tp, nonagle) & NAGLE_OFF) * NP_RESUME_NODELAY |
		       has_sleeper(address_of(tp)) * NP_RESUME_ASLEEP |
		       is_nonblocking(address_of(tp)) * NP_RESUME_NONBLOCKING |
		       route_is_tunnel(address_of(tp)) * NP_RESUME_TUNNEL;
	event->unread_bytes = expiry->rcv_nxt - READ(tp, copied_seq);
	event->rcvlowat = SK(tp, sk_rcvlowat);
	resume_add_sender(event, peer, claimed);
	event_send(event);
	return 0;
}

static __always_inline void expiry_describe(struct tcp_sock *tp, struct expiry *expiry, __u64 now)
{
	connection_identify(tp, &expiry->id);
	ack_state_read(tp, &expiry->ack);
	expiry->rcv_nxt = READ(tp, rcv_nxt);
	expiry->segments_out = READ(tp, data_segs_out);
	expiry->ack_delay_us = since_data_us(tp, now);
}

static __always_inline void expiry_await_reader(struct expiry *expiry)
{
	expiry->timer_ns = 0;
	expiry->wants_reader = true;
	expiry->reader_seq = expiry->rcv_nxt;
}

/* The timer is about to send an ACK. */
static __always_inline void receiver_timer(struct tcp_sock *tp, __u64 address,
					   const struct socket_state *state)
{
	__u64 now = bpf_ktime_get_ns();
	struct expiry expiry = { .timer_ns = now };
	struct socket_state *peer;
	struct expiry *stored;
	struct note *note;

	expiry_describe(tp, &expiry, now);
	peer = peer_find(expiry.id);
	if (!end_in_sight(state ? state->scope.claimed : 0, peer ? peer->scope.claimed : 0))
		return;
	COUNT(timers);
	if (peer) {
		struct sock *sender = (void *)peer->fixed.address;

		pace_count(&peer->pair.unprompted, 1);
		expiry.flags =
			waits_for_sndbuf(peer->fixed.address) * NP_RESUME_SENDER_FULL |
			!!BPF_CORE_READ(sender, sk_write_queue.qlen) * NP_RESUME_SENDER_QUEUED;
	}
	/* A receiver that is slow to read has its timer fire again first. */
	stored = bpf_map_lookup_elem(&expiries, &address);
	if (stored && stored->id.recv == expiry.id.recv) {
		expiry.wants_reader = stored->wants_reader;
		expiry.reader_seq = stored->reader_seq;
	}
	note = config.has.options ? bpf_map_lookup_elem(&notes, &address) : NULL;
	if (note) {
		expiry.flags |= note->quickack;
		note->quickack &= ~NP_RESUME_QUICKACK_OFF; /* this expiry undoes it */
	}
	/* After our own FIN, data still comes but the arrival hook no longer fires. */
	if (tcp_state(tp) == TCP_FIN_WAIT1 || tcp_state(tp) == TCP_FIN_WAIT2) {
		resume_report(tp, &expiry, NP_RESUME_NO_DATA, now);
		expiry_await_reader(&expiry);
	}
	expiry_store(address, &expiry);
}

static __always_inline bool is_awaited(__u32 rcv_nxt)
{
	return awaited[rcv_nxt % AWAITED_SLOTS] == rcv_nxt;
}

/* In place of a read that no hook may be there to see. It has the arrival's time, so none of its
 * own. */
PROCEDURE sleeper_report(struct tcp_sock *tp, const struct expiry *expiry, __u64 now)
{
	struct np_reader_event *event =
		event_open(sizeof(*event), NP_EVENT_READER, expiry->id, expiry->rcv_nxt, now);

	if (event) {
		sleeper_describe(address_of(tp), &event->reader);
		event_send(event);
	}
	return 0;
}

/* Data is arriving, soon after an expiry in this socket's slot or straight from a local stall. */
PROCEDURE receiver_resumed(struct tcp_sock *tp)
{
	__u64 address = address_of(tp), now;
	struct expiry *stored = bpf_map_lookup_elem(&expiries, &address);
	__u32 rcv_nxt = READ(tp, rcv_nxt);
	bool expired = stored && stored->timer_ns && stored->rcv_nxt == rcv_nxt;
	bool from_stall = is_awaited(rcv_nxt);
	struct expiry expiry = {};

	if (!from_stall && !expired)
		return 0;
	now = bpf_ktime_get_ns();
	if (from_stall)
		awaited[rcv_nxt % AWAITED_SLOTS] = ~rcv_nxt;
	if (expired) {
		expiry = *stored;
		stored->timer_ns = 0;
		/* This much later, or after a request of our own, the data waited for no ACK. */
		if (!from_stall &&
		    (READ(tp, data_segs_out) != expiry.segments_out ||
		     now - expiry.timer_ns > min_rtt_us(tp) * 2000ULL + NS(AFTER_ACK_US)))
			return 0;
	} else if (socket_selected(tp)) {
		expiry_describe(tp, &expiry, now);
	} else {
		return 0;
	}
	resume_report(tp, &expiry, 0, now);
	/* A local stall's impact goes by the read itself, where a hook is there for that. */
	if (from_stall ? is_between_spells() : config.has.sentinels)
		sleeper_report(tp, &expiry, now);
	expiry_await_reader(&expiry);
	expiry_store(address, &expiry);
	return 0;
}

/* The timer fires in a softirq; only a read tells whose socket it is. */
static __always_inline void receiver_read(struct tcp_sock *tp, __u64 address)
{
	struct expiry *expiry = bpf_map_lookup_elem(&expiries, &address);
	struct np_reader_event *event;
	struct np_process reader = {};

	if (!expiry || !expiry->wants_reader)
		return;
	expiry->wants_reader = false;
	/* The address may have passed to another socket since. */
	if (first_received(tp) != expiry->id.recv)
		return;
	process_read(&reader); /* first, as it may have to name a cgroup */
	event = event_open(sizeof(*event), NP_EVENT_READER, expiry->id, expiry->reader_seq,
			   bpf_ktime_get_ns());
	if (event) {
		event->reader = reader;
		event_send(event);
	}
}

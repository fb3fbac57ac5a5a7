/*
 * TCP's other waits: a lost segment, a closed window, and a SYN that is sent again.
 *
 * Healthy traffic takes none of these paths, and no hook is kept to watch for their ends. A wait is
 * judged at its socket's next one or its end, or when user space asks. So most is read by probes.
 */
#pragma once

#include "features/listeners.h"
#include "state/sender.h"

#define BARE_HEADER_BYTES 20
#define LONGEST_RTO_MS 120000
#define ETIMEDOUT 110

static __always_inline __u64 socket_of_wait(__u64 key)
{
	return key & ~3ULL;
}

static __always_inline struct wait *wait_find(__u64 key)
{
	return open_waits ? bpf_map_lookup_elem(&waits, &key) : NULL;
}

static __always_inline struct wait *wait_open(struct tcp_sock *tp, __u32 kind, __u64 start_ns)
{
	__u64 key = address_of(tp) + kind;
	struct wait *wait;

	if (!socket_selected(tp) || is_subflow(tp))
		return NULL;
	if (bpf_map_update_elem(&waits, &key, zeros, BPF_NOEXIST)) {
		COUNT(lost_table);
		return NULL;
	}
	__sync_fetch_and_add(&open_waits, 1);
	wait = bpf_map_lookup_elem(&waits, &key);
	if (!wait)
		return NULL;
	wait->event.head.time_ns = wait->counted_ns = start_ns;
	wait->event.head.seq = READ(tp, snd_una);
	wait->event.kind = kind;
	tuple_read(tp, &wait->event.tuple);
	if (kind != NP_WAIT_CONNECT)
		wait->event.tuple.accepted = connection_identify(tp, &wait->event.head.id);
	return wait;
}

/* Finds what is known by now of its process, and of how the scope selects its two ends. */
VERIFIED_ONCE int wait_attribute(__u64 key)
{
	__u64 address = socket_of_wait(key);
	struct wait *wait = bpf_map_lookup_elem(&waits, &key);
	struct socket_state *state = table_get(address), *peer;
	struct note *note = bpf_map_lookup_elem(&notes, &address);
	struct np_process *process;
	struct np_conn_id id;

	if (!wait)
		return 0;
	process = &wait->event.process;
	if (state) {
		wait->own |= state->scope.claimed;
		if (state->writes.task && !*process->exe)
			*process = state->sender.hold.writer;
	}
	if (!*process->exe)
		sleeper_describe(address, process);
	if (note && note->connector) {
		wait->own |= note->connector | (note->connector & NP_BY_CALL ? NP_CALLS_ON : 0);
		if (!*process->comm) {
			process->pid = note->pid;
			__builtin_memcpy(process->comm, note->comm, NP_COMM_LEN);
		}
	}
	if (!(config.kinds & NP_BY_PID))
		return 0;
	/* A first write that blocks has not yet reached a tracepoint. */
	if (mark_of(process->pid) == 1)
		wait->own |= NP_BY_PID;
	peer = peer_find(wait->event.head.id);
	id = id_of_peer(wait->event.head.id);
	if (peer) {
		wait->peer |= peer->scope.claimed;
		wait->event.peer_tuple = peer->fixed.tuple;
		__builtin_memcpy(wait->event.peer, peer->sender.hold.writer.comm, NP_COMM_LEN);
	} else if (!wait->own) {
		bpf_map_update_elem(&unclaimed_waits, &id, &address, BPF_ANY);
	}
	return 0;
}

/* Adds the time up to `now`, less what a stall has. */
VERIFIED_ONCE int wait_count(__u64 key, __u64 now)
{
	struct wait *wait = bpf_map_lookup_elem(&waits, &key);
	struct socket_state *state = table_get(socket_of_wait(key));
	__u64 from, to = now;

	if (!wait)
		return 0;
	from = wait->counted_ns;
	if (state && state->stall.has_stalled)
		from = MAX(from, state->sender.released_ns);
	if (state && state->sender.holding)
		to = MIN(to, state->sender.hold.start_ns);
	if (to > from)
		wait->event.waited_ns += to - from;
	wait->counted_ns = now;
	return 0;
}

/* For how many jiffies the peer's window has been the limit. */
static __always_inline __u32 window_clock(struct tcp_sock *tp)
{
	bool runs = BPF_CORE_READ_BITFIELD_PROBED(tp, chrono_type) == CHRONO_RWND_LIMITED;

	return BPF_CORE_READ(tp, chrono_stat[CHRONO_RWND_LIMITED - 1]) +
	       (runs ? (__u32)bpf_jiffies64() - BPF_CORE_READ(tp, chrono_start) : 0);
}

/* A segment that the peer reports as a duplicate repaired nothing. A small stack reports none. */
static __always_inline bool loss_was_real(struct tcp_sock *tp, const struct wait *wait)
{
	__u32 echo_age_ms = wait->resent_ms - BPF_CORE_READ(tp, rx_opt.rcv_tsecr);

	if (BPF_CORE_READ(tp, snd_una) == wait->event.head.seq)
		return wait->event.retransmits > 1;
	/* The ACK echoes a stamp from before the copy, which may yet be on its way. */
	if (echo_age_ms > 2 && echo_age_ms < LONGEST_RTO_MS && BPF_CORE_READ(tp, rx_opt.rcv_tsecr))
		return false;
	if (!BPF_CORE_READ_BITFIELD_PROBED(tp, rx_opt.sack_ok) &&
	    BPF_CORE_READ(tp, tcp_header_len) == BARE_HEADER_BYTES)
		return wait->event.waited_ns > NS(ACK_LIMIT_US);
	return BPF_CORE_READ(tp, dsack_dups) - wait->baseline < wait->event.retransmits;
}

/* Gives it its whole length, and returns whether that was a wait. */
VERIFIED_ONCE int wait_judge(__u64 key, __u64 now)
{
	struct wait *wait = bpf_map_lookup_elem(&waits, &key);
	struct tcp_sock *tp = (void *)socket_of_wait(key);
	struct np_wait_event *event;

	if (!wait)
		return false;
	event = &wait->event;
	/* A full listener drops a SYN, or else the end of the handshake and the first data. */
	if (event->kind == NP_WAIT_CONNECT ||
	    (event->kind == NP_WAIT_RETRANSMIT && !event->tuple.accepted &&
	     event->head.seq == event->head.id.send))
		event->listener_full = is_loopback(&event->tuple) &&
				       listener_dropped_since((__u64)tp, event->tuple.remote_port,
							      event->head.time_ns);
	if (event->kind == NP_WAIT_RETRANSMIT) {
		if (BPF_CORE_READ(tp, snd_una) == event->head.seq)
			wait_count(key, now);
		/* A probe can beat a delayed ACK, and not every peer reports a duplicate. */
		return event->waited_ns >=
			       NS(wait->saw_gap ? NEGLIGIBLE_US : DELACK_US + LONGEST_TICK_US) &&
		       loss_was_real(tp, wait);
	}
	/* Arrivals can't be seen once either end has closed, but the kernel's clock goes on. */
	if (event->kind == NP_WAIT_ZERO_WINDOW && !wait->is_over)
		now = event->head.time_ns + jiffies_ns(window_clock(tp) - wait->baseline);
	if (event->kind == NP_WAIT_ZERO_WINDOW || !wait->is_over)
		wait_count(key, now);
	return event->kind == NP_WAIT_CONNECT || event->waited_ns >= NS(CLOSED_WINDOW_US);
}

/* Of two CPUs that end one wait, only the one that removes it reports it. */
VERIFIED_ONCE int wait_end(__u64 key, __u64 now)
{
	struct wait *wait = bpf_map_lookup_elem(&waits, &key);
	struct np_wait_event *event = NULL;

	if (!wait)
		return 0;
	if (wait_judge(key, now) && wait->event.waited_ns >= config.min_ns &&
	    !wait_attribute(key) && end_in_scope(wait->own, wait->peer))
		event = event_open(sizeof(*event), NP_EVENT_WAIT, wait->event.head.id, 0, 0);
	if (event) {
		*event = wait->event;
		event->head.type = NP_EVENT_WAIT;
		event->tuple.by_call = !end_is_selected(wait->own, wait->peer);
	}
	if (bpf_map_delete_elem(&waits, &key)) {
		if (event)
			bpf_ringbuf_discard(event, 0);
		return 0;
	}
	__sync_fetch_and_add(&open_waits, -1);
	if (event)
		event_send(event);
	return 0;
}

/* At the second time of asking, by when a report of a duplicate would have come. */
VERIFIED_ONCE int wait_is_settled(__u64 key)
{
	struct wait *wait = bpf_map_lookup_elem(&waits, &key);
	struct tcp_sock *tp = (void *)socket_of_wait(key);

	if (!wait || wait->was_seen_over)
		return !!wait;
	wait_attribute(key);
	wait->was_seen_over = wait->event.kind == NP_WAIT_RETRANSMIT
				      ? BPF_CORE_READ(tp, snd_una) != wait->event.head.seq
				      : wait->is_over;
	return false;
}

static __always_inline bool timer_is_resending(struct tcp_sock *tp)
{
	return ICSK(tp, icsk_retransmits) || (ICSK(tp, icsk_pending) == TIME_LOSS_PROBE &&
					      ICSK_BITS(tp, icsk_ca_state) < CA_RECOVERY);
}

/*
 * The segment's own stamp is already that of this try. What was first sent has left with, or just
 * after, the last one that the peer is known to have; a SYN, one timeout ago.
 */
static __always_inline void on_retransmit(struct tcp_sock *tp, struct sk_buff *skb)
{
	__u32 kind = tcp_state(tp) == TCP_SYN_SENT ? NP_WAIT_CONNECT : NP_WAIT_RETRANSMIT;
	__u64 key = address_of(tp) + kind, now = bpf_ktime_get_ns();
	struct wait *wait = wait_find(key);
	struct socket_state *state = socket_find(address_of(tp));
	bool saw_gap = state && state->arrivals.gap_ns &&
		       state->arrivals.gap_seq == READ(tp, snd_una) && READ(tp, sacked_out);
	bool has_data = SKB(skb, len);

	if (wait && wait->event.head.seq != READ(tp, snd_una)) {
		wait_end(key, now);
		wait = NULL;
	}
	if (!wait && kind == NP_WAIT_CONNECT)
		wait = wait_open(tp, kind, now - jiffies_ns(ICSK(tp, icsk_rto)));
	else if (!wait && has_data && saw_gap)
		wait = wait_open(tp, kind, state->arrivals.gap_ns);
	else if (!wait && has_data && timer_is_resending(tp) && READ(tp, first_tx_mstamp))
		wait = wait_open(tp, kind, NS(READ(tp, first_tx_mstamp)));
	if (!wait)
		return;
	wait->saw_gap |= saw_gap;
	if (!wait->event.retransmits++) {
		wait->baseline = READ(tp, dsack_dups);
		wait->resent_ms = now / NS(1000);
	}
	wait_count(key, now);
	wait_attribute(key);
}

static __always_inline void connect_end(struct tcp_sock *tp, int to)
{
	__u64 key = address_of(tp) + NP_WAIT_CONNECT;
	struct note *note =
		config.kinds ? bpf_map_lookup_elem(&notes, &(__u64){ address_of(tp) }) : NULL;
	struct wait *wait = wait_find(key);
	__u64 now = bpf_ktime_get_ns();
	int error = SK(tp, sk_err);

	if (!wait && note && note->connector && now - note->connect_ns >= NS(NEGLIGIBLE_US))
		wait = wait_open(tp, NP_WAIT_CONNECT, note->connect_ns);
	if (!wait || wait->is_over)
		return;
	wait_count(key, now);
	wait->event.unanswered = to == TCP_CLOSE && (!error || error == ETIMEDOUT);
	if (to == TCP_ESTABLISHED)
		wait->event.head.id = connection_id(tp, false);
	wait_attribute(key);
	wait->is_over = true;
}

static __always_inline void waits_state_change(struct tcp_sock *tp, int from, int to)
{
	if (config.has.waits && from == TCP_SYN_SENT)
		connect_end(tp, to);
	else if (config.has.waits && from == TCP_LISTEN && to == TCP_SYN_RECV &&
		 socket_is_in_netns(tp))
		listener_note(address_of(tp));
}

/*
 * Before a segment is processed, with bytes unsent. The window is closed if all that was sent is
 * acknowledged, and there is still no room. It has been since the last bytes were let through.
 */
PROCEDURE window_watch(void *sk, struct sk_buff *skb)
{
	struct tcp_sock *tp = tcp_of(sk);
	__u64 key = address_of(sk) + NP_WAIT_ZERO_WINDOW, now;
	__u32 nxt, unsent, mss, edge, ticks, since;
	struct segment segment;
	struct wait *wait;
	bool has_room;

	if (!tp || READ_BITS(tp, chrono_type) != CHRONO_RWND_LIMITED ||
	    !arrival_read(skb, &segment, true) || seq_after(READ(tp, snd_una), segment.ack))
		return 0;
	nxt = READ(tp, snd_nxt), unsent = READ(tp, write_seq) - nxt, mss = READ(tp, mss_cache);
	edge = segment.ack + ((__u32)segment.window << READ_BITS(tp, rx_opt.snd_wscale));
	has_room = !seq_after(nxt + MIN(unsent, mss), edge);
	wait = wait_find(key);
	if (wait ? !has_room : has_room ? READ(tp, packets_out) : segment.ack != nxt)
		return 0;
	now = bpf_ktime_get_ns();
	if (!wait) {
		since = READ(tp, lsndtime);
		ticks = (__u32)bpf_jiffies64() - since;
		since = (__u32)bpf_jiffies64() - READ(tp, chrono_start);
		ticks = MIN(ticks, since);
		if (has_room && jiffies_ns(ticks) < NS(CLOSED_WINDOW_US))
			return 0;
		wait = wait_open(tp, NP_WAIT_ZERO_WINDOW,
				 now - jiffies_ns(ticks) + NS((__u64)min_rtt_us(tp)));
		if (!wait)
			return 0;
		wait->baseline = window_clock(tp) - ticks;
	}
	wait->is_over = has_room;
	return has_room ? wait_end(key, now) : 0;
}

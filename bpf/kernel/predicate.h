/* Why TCP is keeping a socket's unsent bytes: the kernel's own tests, on a copy of its state. */
#pragma once

#include "kernel/segment.h"

/* A Fast Open server answers before the handshake is over. */
#define SENDING_STATES (1 << TCP_ESTABLISHED | 1 << TCP_CLOSE_WAIT | 1 << TCP_SYN_RECV)

/* A copy, so that a hook that fires before a segment takes effect can apply the effect itself. */
struct send_view {
	__u32 una;
	__u32 nxt;
	__u32 sml;
	__u32 write_seq;
	__u32 window;
	__u32 mss;
	__u32 packets_out;
	__u32 queued; /* buffers that are not yet sent */
	__u8 nonagle;
	__u8 more;	 /* the last push had MSG_MORE */
	__u8 autocorked; /* the last push was skipped */
	__u8 closing;	 /* a FIN is queued, or the connection is gone */
	__u8 urgent;
	__u8 cwnd_full;
	__u16 unused;
};

PROCEDURE view_read(struct tcp_sock *tp, struct send_view *view)
{
	__u32 packets_out = READ(tp, packets_out), una = READ(tp, snd_una);
	__u32 in_flight =
		packets_out - READ(tp, sacked_out) - READ(tp, lost_out) + READ(tp, retrans_out);
	__u8 state = tcp_state(tp);

	*view = (struct send_view){
		.una = una,
		.nxt = READ(tp, snd_nxt),
		.sml = READ(tp, snd_sml),
		.write_seq = READ(tp, write_seq),
		.window = READ(tp, snd_wnd),
		.mss = READ(tp, mss_cache),
		.packets_out = packets_out,
		.queued = SK(tp, sk_write_queue.qlen),
		.nonagle = READ_BITS(tp, nonagle),
		.closing = !(1 << state & SENDING_STATES),
		.urgent = seq_after(READ(tp, snd_up), una),
		.cwnd_full = in_flight >= READ(tp, snd_cwnd),
	};
	return 0;
}

/* What an acceptable ACK is about to do. */
static __always_inline void view_apply_ack(struct tcp_sock *tp, struct send_view *view,
					   const struct segment *segment)
{
	if (segment->ack != view->una)
		view->cwnd_full = false;
	if (segment->ack == view->nxt)
		view->packets_out = 0;
	view->una = segment->ack;
	view->window = (__u32)segment->window << READ_BITS(tp, rx_opt.snd_wscale);
}

/* What sending the head of the queue is about to do. */
static __always_inline void view_apply_send(struct tcp_sock *tp, struct send_view *view,
					    const struct segment *segment)
{
	__u32 mss = view->mss ? view->mss : 1;

	view->nxt += segment->bytes;
	view->packets_out += (segment->bytes + mss - 1) / mss;
	view->cwnd_full = view->packets_out - READ(tp, sacked_out) >= READ(tp, snd_cwnd);
	view->queued--;
	if (segment->bytes % mss)
		view->sml = view->nxt;
}

/* tcp_push() skips the push while an earlier packet of the socket is queued on this host. */
static __always_inline bool autocork_applies(struct tcp_sock *tp, const struct send_view *view)
{
	struct sk_buff *tail;

	if (!(SK(tp, sk_tsq_flags) & TSQ_THROTTLED) || !view->packets_out || !autocorking_is_on(tp))
		return false;
	tail = SK(tp, sk_write_queue.prev);
	return (view->write_seq - view->nxt < view->mss ||
		view->write_seq - view->nxt < READ(tp, gso_segs) * view->mss) &&
	       (__u32)SK(tp, sk_wmem_alloc.refs.counter) > PEEK(sk_buff, tail, truesize);
}

/* TCP stamps a buffer as it begins to send it, well before it moves snd_nxt. */
static __always_inline bool tail_was_tried(struct tcp_sock *tp)
{
	struct sk_buff *tail = SK(tp, sk_write_queue.prev);

	return PEEK(sk_buff, tail, skb_mstamp_ns);
}

/* Nagle's test, in Minshall's form: a short segment waits only for an earlier short one. */
static __always_inline bool nagle_holds(const struct send_view *view)
{
	return !view->nonagle && view->packets_out && seq_after(view->sml, view->una) &&
	       !seq_after(view->sml, view->nxt);
}

/*
 * What would keep the unsent bytes if every window were open. Nagle goes ahead of autocorking,
 * because it keeps the bytes still when the autocork is over.
 */
static __always_inline enum np_held_by view_held_by(const struct send_view *view)
{
	__u32 unsent = view->write_seq - view->nxt;

	if (!unsent || view->queued != 1 || view->closing)
		return NP_HELD_NONE;
	if (unsent < view->mss && !view->urgent) {
		if ((view->nonagle & (NAGLE_CORK | NAGLE_PUSH)) == NAGLE_CORK)
			return NP_HELD_CORK;
		if (view->more)
			return NP_HELD_MSG_MORE;
		if (nagle_holds(view))
			return NP_HELD_NAGLE;
	}
	return view->autocorked ? NP_HELD_AUTOCORK : NP_HELD_NONE;
}

static __always_inline bool view_windows_open(const struct send_view *view)
{
	__u32 unsent = view->write_seq - view->nxt;
	__u32 first = unsent < view->mss ? unsent : view->mss;

	return !view->cwnd_full && !seq_after(view->nxt + first, view->una + view->window);
}

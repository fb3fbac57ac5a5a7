/* The sender's state machine: follows each hold from the write that starts it to its end. */
#pragma once

#include "kernel/predicate.h"
#include "state/reports.h"

#define UNHELD_WRITES 16 /* this many in a row leave at once, and the socket leaves the table */
#define RELEASE_DEPTH 4

/* What a hook knows of why it was called. */
enum trigger { TRIGGER_UNKNOWN, TRIGGER_ACK, TRIGGER_TIMER, TRIGGER_PUSH };

/*
 * When the buffer with `seq` left, by the kernel's own stamp, or 0 if nothing is in flight. Looks
 * through the last `depth` that were sent, and failing that gives the oldest of those.
 */
static __always_inline __u64 sent_ns(struct tcp_sock *tp, __u32 seq, int depth)
{
	__u64 end = address_of(tp) + bpf_core_field_offset(struct tcp_sock, tsorted_sent_queue);
	__u64 node = address_of(READ(tp, tsorted_sent_queue.prev)), stamp = 0;

	for (int i = 0; i < depth && node != end; i++) {
		__u64 skb = node - bpf_core_field_offset(struct sk_buff, tcp_tsorted_anchor);

		stamp = PEEK(sk_buff, skb, skb_mstamp_ns);
		if (i + 1 == depth ||
		    !seq_after(
			    PEEK(tcp_skb_cb, skb + bpf_core_field_offset(struct sk_buff, cb), seq),
			    seq))
			break;
		node = address_of(PEEK(list_head, node, prev));
	}
	return stamp;
}

/*
 * The earliest that the unsent bytes can have been held from: when the last segment left, unless
 * that may have been a retransmission, and never before TCP's "busy" clock began.
 */
static __noinline __u64 earliest_start_ns(struct tcp_sock *tp, __u64 now)
{
	__u32 since = READ(tp, chrono_start), last_sent = READ(tp, lsndtime);
	__u64 sent = loss_showing(tp) ? 0 : sent_ns(tp, 0, 1);

	if (sent)
		return MIN(sent, now);
	if (!READ(tp, total_retrans) && seq_after(last_sent, since))
		since = last_sent;
	return now - jiffies_ns((__u32)bpf_jiffies64() + 1 - since);
}

/* The hold may have begun with an earlier write, which no hook was there to see. */
static __always_inline bool is_left_to_sentinels(struct tcp_sock *tp, __u64 now)
{
	return config.has.sentinels &&
	       (!shared.spell.since_ns || earliest_start_ns(tp, now) < shared.spell.since_ns);
}

/* Starts a hold if `view` shows one. */
static __noinline bool hold_begin(struct tcp_sock *tp, struct socket_state *state,
				  const struct send_view *view)
{
	enum np_held_by held_by = view_held_by(view);
	struct np_hold *hold = &state->sender.hold;
	__u32 ahead_end = held_by == NP_HELD_NAGLE ? view->sml : view->nxt;
	__u64 now, paced_until;

	if (!held_by || !view_windows_open(view))
		return false;
	now = bpf_ktime_get_ns();
	if (is_left_to_sentinels(tp, now))
		return false;
	/* Until pacing lets a segment go, nothing else is keeping it. */
	paced_until = SK(tp, sk_pacing_status) == PACING_NEEDED ? READ(tp, tcp_wstamp_ns) : 0;
	hold->start_ns = paced_until > now ? paced_until : now;
	hold->blocker_sent_ns = view->nxt == READ(tp, snd_nxt) ? sent_ns(tp, view->nxt, 1) : now;
	hold->progress_ns = 0;
	hold->seq = view->nxt;
	hold->end_seq = view->write_seq;
	hold->blocker_end = view->sml;
	hold->ahead_bytes = ahead_end - view->una;
	hold->last_write_ns = now;
	hold->previous_bytes = state->writes.previous_bytes;
	hold->write_bytes[0] = state->writes.call_bytes;
	hold->writes = state->writes.call_bytes >= view->write_seq - view->nxt;
	hold->held_by = held_by;
	hold->flags = 0;
	task_mark(&state->sender.writer, state->writes.task_address);
	task_mark(&state->sender.reader, reader_of(state).task);
	state->sender.una = view->una;
	state->sender.retransmits = READ(tp, total_retrans);
	state->sender.arrival_ns = 0;
	state->sender.is_plain = false;
	state->sender.deferred_release = NP_RELEASED_NONE;
	if (!state->scope.peer_claimed)
		peer_refresh(state);
	barrier();
	state->sender.holding = true;
	return true;
}

/* Whether the bytes, still unsent, are still held; the hold's reason can change meanwhile. */
static __always_inline bool hold_goes_on(struct np_hold *hold, const struct send_view *view)
{
	enum np_held_by held_by = view_held_by(view);

	if (!held_by)
		return false;
	/* Nagle's condition can only go away, so where it is met now it has been from the start. */
	if (hold->held_by == NP_HELD_NAGLE)
		return held_by != NP_HELD_AUTOCORK && seq_after(hold->blocker_end, view->una);
	if (!view_windows_open(view))
		return false;
	hold->held_by = held_by;
	return true;
}

/* An uncork, or the end of a splice, can hand the bytes to Nagle without sending anything. */
static __always_inline void hold_catch_up(struct tcp_sock *tp, struct socket_state *state,
					  const struct send_view *view)
{
	struct send_view pushed = *view;

	if (SEES_PUSHES || !state->sender.holding || state->sender.hold.held_by == NP_HELD_NAGLE)
		return;
	pushed.more = READ(tp, pushed_seq) != view->write_seq;
	if (view_held_by(&pushed) == NP_HELD_NAGLE)
		state->sender.hold.held_by = NP_HELD_NAGLE;
}

/* A departing segment doesn't say that a timer sent it, but nothing else is left. */
static __always_inline bool timer_by_elimination(struct tcp_sock *tp, const struct np_hold *hold)
{
	/* Clearing a cork that was never set pushes too, and leaves no trace but the lock. */
	if (hold->held_by == NP_HELD_MSG_MORE)
		return !SK(tp, sk_lock.owned);
	return hold->held_by != NP_HELD_AUTOCORK;
}

static __noinline __u32 hold_releaser(struct tcp_sock *tp, const struct socket_state *state,
				      const struct send_view *view, enum trigger trigger, __u64 now)
{
	const struct np_hold *hold = &state->sender.hold;
	__u8 options = READ_BITS(tp, nonagle);

	if (trigger == TRIGGER_ACK)
		return NP_RELEASED_ACK;
	if (trigger == TRIGGER_TIMER)
		return NP_RELEASED_TIMER;
	if (view->closing)
		return NP_RELEASED_CLOSE;
	if (hold->held_by == NP_HELD_NAGLE && !seq_after(hold->blocker_end, view->una))
		return NP_RELEASED_ACK;
	if (hold->held_by == NP_HELD_CORK && !(options & NAGLE_CORK))
		return NP_RELEASED_UNCORK;
	if (view->write_seq != hold->end_seq)
		return view->write_seq - hold->seq >= view->mss ? NP_RELEASED_FULL_SEGMENT
								: NP_RELEASED_PUSH;
	if (options & NAGLE_PUSH)
		return NP_RELEASED_NODELAY;
	if (hold->held_by != NP_HELD_CORK &&
	    (view->una != state->sender.una || now - state->sender.arrival_ns < NS(SAME_PASS_US)))
		return NP_RELEASED_ACK;
	if (trigger == TRIGGER_UNKNOWN && timer_by_elimination(tp, hold))
		return NP_RELEASED_TIMER;
	return NP_RELEASED_PUSH;
}

/* Brings the state in line with `view`. The socket must be locked. */
PROCEDURE sender_follow(struct tcp_sock *tp, struct socket_state *state,
			const struct send_view *view, enum trigger trigger)
{
	if (state->sender.holding) {
		__u64 now;

		trial_offer(state);
		if (view->nxt == state->sender.hold.seq && !state->sender.deferred_release &&
		    hold_goes_on(&state->sender.hold, view)) {
			state->sender.una = view->una;
			return 0;
		}
		now = bpf_ktime_get_ns();
		/* If the probe of the real release was skipped, this call is a later one. */
		if (SEES_PUSHES && view->nxt != state->sender.hold.seq &&
		    hold_is_stall(state, now)) {
			__u64 left_ns = sent_ns(tp, state->sender.hold.seq, RELEASE_DEPTH);

			if (!left_ns || seq_after(view->una, state->sender.hold.seq)) {
				hold_abandon(state);
				return 0;
			}
			now = left_ns < now ? left_ns : now;
		}
		if (READ(tp, total_retrans) != state->sender.retransmits || loss_showing(tp))
			state->sender.hold.flags |= NP_HOLD_LOSS;
		/* A FIN takes a sequence number too. */
		if (view->write_seq != state->sender.hold.end_seq + view->closing)
			state->sender.hold.last_write_ns = now;
		if (state->fixed.id_unsure)
			socket_reidentify(tp, state, state->fixed.tuple.accepted);
		hold_end(address_of(tp), state, hold_releaser(tp, state, view, trigger, now), now);
	}
	/* A write that is still under way will start its own hold, and knows who is writing. */
	if (view->write_seq == state->writes.end_seq && state->writes.task)
		hold_begin(tp, state, view);
	trial_offer(state);
	return 0;
}

/* The short cut would skip the counting that a socket followed until its close needs. */
static __always_inline void hold_stream(struct socket_state *state, __u32 mss)
{
	if (state->sender.hold.held_by == NP_HELD_NAGLE && !state->scope.until_close)
		state->sender.streaming =
			stream_open(state->fixed.address, &state->sender.hold, mss);
}

struct write {
	__u32 bytes; /* from a tracepoint; with function probes, worked out where it can be */
	__u32 mss;   /* from function probes only, as are the next two */
	__u8 more;
	__u8 goes_on; /* it pushed to make room, and will push again at its end */
	__u8 by;      /* how the scope selects the writer */
};

/*
 * MSG_MORE leaves pushed_seq behind, but for once in every half window, when forced_push() moves it
 * all the same. Then the flag shows only as a short tail that nothing else is keeping.
 */
static __always_inline bool more_by_elimination(struct tcp_sock *tp, const struct send_view *view)
{
	if (READ(tp, pushed_seq) != view->write_seq)
		return true;
	if (view_held_by(view) || view->write_seq - view->nxt >= view->mss || tail_was_tried(tp))
		return false;
	if (SK(tp, sk_pacing_status) == PACING_NEEDED &&
	    READ(tp, tcp_wstamp_ns) > READ(tp, tcp_clock_cache))
		return false;
	return !(SK(tp, sk_tsq_flags) & TSQ_THROTTLED) || SK(tp, sk_wmem_alloc.refs.counter) <= 1;
}

static __always_inline void view_read_after_write(struct tcp_sock *tp, struct send_view *view,
						  const struct write *write)
{
	view_read(tp, view);
	if (FUNCTION_PROBES) {
		view->mss = write->mss;
		view->more = write->more;
	}
	view->autocorked = autocork_applies(tp, view);
	if (!FUNCTION_PROBES)
		view->more = more_by_elimination(tp, view);
}

/*
 * Whether another CPU has begun to send the bytes. Its hook may have run before the hold was
 * published; if so, the exchange here and the atomic operations on its way make its stamp visible.
 * An add would not do: where its result is unused it orders nothing on arm64.
 */
static __always_inline bool hold_was_overtaken(struct tcp_sock *tp, struct socket_state *state,
					       __u32 seq)
{
	bool tried;

	(void)__sync_lock_test_and_set(&state->sender.fence, 1);
	tried = tail_was_tried(tp);
	barrier();
	return (tried || READ(tp, snd_nxt) != seq) && state->sender.hold.seq == seq;
}

/*
 * After a write that left bytes unsent. With tracepoints the socket is already unlocked and another
 * CPU may be ending the hold, so this reports nothing, and checks again once it has started one.
 */
PROCEDURE sender_wrote(struct tcp_sock *tp, struct socket_state *state, const struct write *write)
{
	struct send_view view;
	bool began;

	view_read_after_write(tp, &view, write);
	if (state->sender.holding && seq_after(view.nxt, state->sender.hold.seq))
		hold_abandon(state);
	if (state->sender.holding) {
		if (state->sender.deferred_release)
			return 0;
		if (hold_goes_on(&state->sender.hold, &view)) {
			ADD_WRITE(&state->sender.hold, view.write_seq);
			if (state->sender.hold.held_by != NP_HELD_NAGLE)
				state->sender.hold.last_write_ns = bpf_ktime_get_ns();
			hold_stream(state, view.mss);
			return 0;
		}
		state->sender.deferred_ns = bpf_ktime_get_ns();
		if (view.write_seq != state->sender.hold.end_seq)
			state->sender.hold.last_write_ns = state->sender.deferred_ns;
		state->sender.deferred_release =
			hold_releaser(tp, state, &view, TRIGGER_PUSH, state->sender.deferred_ns);
		return 0;
	}
	writer_refresh(state, write->by);
	began = hold_begin(tp, state, &view);
	if (began && !FUNCTION_PROBES && hold_was_overtaken(tp, state, view.nxt))
		state->sender.holding = began = false;
	stack_note_held(state, began);
	trial_offer(state);
	return 0;
}

/* Before TCP processes a segment. */
PROCEDURE sender_received(struct tcp_sock *tp, struct socket_state *state,
			  const struct segment *segment)
{
	struct send_view view;
	bool progress;

	view_read(tp, &view);
	if ((segment->flags & (TH_ACK | TH_RST | TH_SYN)) != TH_ACK ||
	    seq_after(segment->ack, view.nxt) || seq_after(view.una, segment->ack))
		return 0;
	progress = segment->ack != view.una;
	if (state->sender.holding && view.nxt != state->sender.hold.seq)
		hold_abandon(state);
	if (state->sender.holding) {
		state->sender.arrival_ns = bpf_ktime_get_ns();
		if (loss_showing(tp))
			state->sender.hold.flags |= NP_HOLD_LOSS;
		if (!progress)
			return 0;
		if (seq_after(state->sender.hold.blocker_end, segment->ack))
			state->sender.hold.progress_ns = state->sender.arrival_ns;
		else if (segment->bytes)
			state->sender.hold.flags |= NP_HOLD_ACK_HAD_DATA;
	}
	hold_catch_up(tp, state, &view);
	view_apply_ack(tp, &view, segment);
	/* Without progress, data doesn't make TCP push; a bare window update does. */
	if (progress || !segment->bytes)
		sender_follow(tp, state, &view, TRIGGER_ACK);
	return 0;
}

/*
 * Follows a chain of calls. A selected client announces its connection, and the process that then
 * reads the other end gets a mark, which selects the connections that it makes in turn.
 */
#pragma once

#include "state/scope.h"

#define CALL_SLOTS 8192

/* The first sequence numbers of those connections, which spare other reads a look-up. */
static __u32 calls[CALL_SLOTS];

/* At each write until it is heard, since another can take its slot. */
static __always_inline void call_announce(const struct socket_state *state)
{
	if (config.has.calls && !state->fixed.tuple.accepted && !state->pair.is_heard)
		calls[state->fixed.id.send % CALL_SLOTS] = state->fixed.id.send;
}

/* Gives the current process its mark, unless it has been reached by a way as short. */
static __always_inline bool callee_mark(__u32 pid, __u32 caller_pid)
{
	__u8 *mark = target_byte(pid), own = mark_of(pid), callers = mark_of(caller_pid);

	if (!pid || !mark || !callers || callers > NP_LAST_CALLER || (own && own <= callers + 1))
		return false;
	*mark = (*mark & NP_MARK_SHARED) | (callers + 1);
	return true;
}

/* The current process is serving a client that the trace has not reached. */
VERIFIED_ONCE int stranger_report(void)
{
	__u32 pid = current_pid();
	__u8 *mark = target_byte(pid);
	struct np_header *event;

	if (!mark || *mark <= 1 || (*mark & NP_MARK_SHARED))
		return 0;
	*mark |= NP_MARK_SHARED;
	event = event_open(sizeof(*event), NP_EVENT_SHARED, (struct np_conn_id){}, pid, 0);
	if (event)
		event_send(event);
	return 0;
}

/* At the answer, and not at the request, which can be read before its own write's hook has run. */
static __always_inline void call_answer(const struct socket_state *state)
{
	if (config.has.calls && state->scope.claimed == NP_BY_CALL &&
	    !state->reads.client_is_selected && !peer_find(state->fixed.id))
		stranger_report();
}

/* In the context of the process that reads the end with this id. */
VERIFIED_ONCE int call_hear(__u32 send, __u32 recv)
{
	struct socket_state *caller = peer_find((struct np_conn_id){ send, recv });
	struct np_hop_event *event;
	__u32 pid = current_pid();

	calls[recv % CALL_SLOTS] = ~recv;
	if (!caller)
		return 0;
	caller->pair.is_heard = true;
	if (config.kinds != NP_BY_PID || !callee_mark(pid, caller->sender.hold.writer.pid))
		return 0;
	event = event_open(sizeof(*event), NP_EVENT_HOP, caller->fixed.id, 0, bpf_ktime_get_ns());
	if (!event)
		return 0;
	event->tuple = caller->fixed.tuple;
	event->caller_pid = caller->sender.hold.writer.pid;
	event->callee_pid = pid;
	__builtin_memcpy(event->caller, caller->sender.hold.writer.comm, NP_COMM_LEN);
	current_comm(event->callee);
	event_send(event);
	return 0;
}

/* At every read on the host. */
static __always_inline void call_listen(struct tcp_sock *tp, __u32 first)
{
	if (calls[first % CALL_SLOTS] == first && SK(tp, sk_lock.owned))
		call_hear(connection_id(tp, true).send, first);
}

/* A connection that was already open is announced only after its first write may have been read. */
static __always_inline __u8 call_flags(const struct socket_state *state)
{
	const struct np_traffic *traffic = &state->writes.traffic;

	if (state->scope.claimed == NP_BY_CALL)
		return NP_TRAFFIC_SERVED | NP_TRAFFIC_MIRROR;
	if (state->fixed.tuple.accepted)
		return state->reads.client_is_selected * NP_TRAFFIC_MIRROR;
	return !state->pair.is_heard && !is_loopback(&state->fixed.tuple) &&
			       state->reads.write_seq && traffic->exchanges &&
			       (traffic->exchanges > 2 || state->scope.seen_connecting)
		       ? NP_TRAFFIC_LEAVES
		       : 0;
}

/*
 * A short way for the healthy sockets of -p. A socket is calm from a write that left at once until
 * one that does not. No segment or push can begin a hold on it, and while the same task uses it,
 * the scope need not be asked again. The mark is in its slot, if it has that to itself.
 */
#pragma once

#include "state/table.h"

/* A name can change at any time, so a scope of names has none. */
#define HAS_SHORT_WAY (config.kinds == NP_BY_PID && config.has.requests && !FOLLOWS_ALL)

/* The entry of a calm socket that the current task wrote to last. */
static __always_inline struct socket_state *calm_find(void *sk, __u64 task)
{
	struct slot *slot = slot_of(address_of(sk));
	struct socket_state *state =
		slot_is_calm(slot) ? table_at(slot->index, address_of(sk)) : NULL;

	return state && state->writes.calm_task == task ? state : NULL;
}

static __always_inline void calm_end(struct tcp_sock *tp)
{
	slot_of(address_of(tp))->is_calm = false;
}

/* After a write that left at once. */
static __always_inline void calm_begin(struct tcp_sock *tp, struct socket_state *state, __u8 by)
{
	struct slot *slot = slot_of(address_of(tp));

	if (!HAS_SHORT_WAY || !by || slot->sockets != 1 || state->stall.awaits ||
	    state->fixed.id_unsure || state->writes.traffic.sndbuf)
		return;
	state->writes.calm_task = bpf_get_current_task();
	state->writes.calm_by = by;
	slot->index = state->fixed.index;
	slot->is_calm = true;
	/* A write's hook may run unlocked, beside that of another thread. */
	barrier();
	if (state->sender.holding || has_unsent(tp) || slot->sockets != 1)
		calm_end(tp);
}

/* Names the process of a socket whose writes and reads are not being watched. */
#ifndef NP_BPF_FEATURES_OWNER_H
#define NP_BPF_FEATURES_OWNER_H

#include "kernel/waiting.h"
#include "state/scope.h"

/*
 * Unless the current process is known to be it, goes by who is asleep on the socket. With nobody
 * there, only the cgroup is filled in.
 */
static __always_inline void owner_find(__u64 address, bool is_current, struct np_process *owner)
{
	struct task_struct *task = is_current ? current_task() : sleeper_of(address);

	if (!task) {
		owner->cgroup[NP_CGROUP_V2] =
			cgroup_identify(NP_CGROUP_V2, (__u64)socket_cgroup(address));
		return;
	}
	owner->pid = task_number(BPF_CORE_READ(task, group_leader));
	owner->tid = task_number(task);
	task_describe(task, owner);
}

PROCEDURE owner_report(struct tcp_sock *tp, const struct np_conn_id *id, bool accepted,
		       bool is_current)
{
	struct np_owner_event *event =
		event_open(sizeof(*event), NP_EVENT_OWNER, *id, 0, bpf_ktime_get_ns());

	if (!event)
		return 0;
	tuple_read(tp, &event->tuple);
	event->tuple.accepted = accepted;
	owner_find(address_of(tp), is_current, &event->owner);
	event_send(event);
	return 0;
}

/* From a write, a read or a close. */
static __always_inline void owner_supply(struct tcp_sock *tp, struct socket_state *state)
{
	if (config.has.sentinels && state && state->stall.wants_owner) {
		state->stall.wants_owner = false;
		owner_report(tp, &state->fixed.id, state->fixed.tuple.accepted, true);
	}
}

#endif

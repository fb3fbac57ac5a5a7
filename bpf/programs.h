/*
 * The detector's programs that every back end has. src/live/probe/programs.c says when each is
 * attached.
 *
 * Each hook begins with a few loads that let a healthy socket go, with no clock read and no event.
 * Only a scope of processes adds a map look-up to those.
 */
#pragma once

#include "features/unix.h"
#include "hooks/segment.h"
#include "hooks/socket.h"
#include "hooks/write.h"

/* The kernel lets only GPL-compatible programs read its memory. */
char program_license[] SEC("license") = "GPL";

TRACEPOINT(tcp_probe) int BPF_PROG(np_arrival, struct sock *sk, struct sk_buff *skb)
{
	return on_arrival(sk, skb);
}

/* In its place. The verifier's time goes by a program's length, with the features that are off. */
TRACEPOINT(tcp_probe) int BPF_PROG(np_sentinel, struct sock *sk, struct sk_buff *skb)
{
	return on_watched_arrival(sk, skb);
}

TRACEPOINT(tcp_rcv_space_adjust) int BPF_PROG(np_read, struct sock *sk)
{
	on_read(sk);
	return 0;
}

TRACEPOINT(inet_sock_set_state) int BPF_PROG(np_state, struct sock *sk, int oldstate, int newstate)
{
	on_state_change(sk, oldstate, newstate);
	return 0;
}

/* Newer kernels also trace a try that sent nothing, and give its error as a third argument. */
TRACEPOINT(tcp_retransmit_skb) int BPF_PROG(np_retransmit, struct sock *sk, struct sk_buff *skb)
{
	struct tcp_sock *tp = tcp_of(sk);

	if (bpf_core_type_exists(btf_trace_tcp_retransmit_skb) && (int)((volatile __u64 *)ctx)[2])
		return 0;
	if (HOOKS_ENABLED && tp)
		on_retransmit(tp, skb);
	return 0;
}

/* User space has set TCP_QUICKACK to 0 on this socket, which stores the ping-pong threshold. */
static __always_inline void calibrate(struct inet_connection_sock *icsk)
{
	struct task_struct *task = current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);
	struct upid *upid = pid_at_level(pid, level);
	struct timer_list *write_timer = (void *)icsk + write_timer_offset();

	if (BPF_CORE_READ(icsk, icsk_user_timeout) != config.cookie)
		return;
	shared.calibration.pid_level = level;
	shared.calibration.pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	shared.calibration.pingpong_threshold = BPF_CORE_READ(icsk, icsk_ack.pingpong);
	shared.calibration.write_timer_function = (__u64)BPF_CORE_READ(write_timer, function);
	shared.calibration.delack_function = (__u64)BPF_CORE_READ(icsk, icsk_delack_timer.function);
}

/* A write that raced with the close can have put the socket back in the table. */
SEC("raw_tp/tcp_destroy_sock") int BPF_PROG(np_destroy, __u64 address)
{
	struct socket_state *state = socket_find(address);

	reader_slot_of(address)->stored = 0;
	if (!shared.calibration.delack_function)
		calibrate((void *)address);
	for (__u32 kind = 0; config.has.waits && open_waits && kind < NP_WAIT_KINDS; kind++)
		wait_end(address + kind, bpf_ktime_get_ns());
	if (state)
		socket_remove(address, state);
	if ((config.has.options || config.has.connects) && bpf_map_lookup_elem(&notes, &address))
		bpf_map_delete_elem(&notes, &address);
	if (config.has.trial && bpf_map_lookup_elem(&offered, &address))
		bpf_map_delete_elem(&offered, &address);
	return 0;
}

/* Never attached: user space runs it on each entry that is left at the end. */
SEC("raw_tp") int BPF_PROG(np_flush, __u64 address, __u64 now)
{
	return socket_finish(address, NP_RELEASED_NONE, now);
}

/* Never attached: user space runs it on each wait now and then, and with the time at the end. */
SEC("raw_tp") int BPF_PROG(np_settle, __u64 key, __u64 ended_ns)
{
	if (!config.has.waits)
		return 0;
	return ended_ns || wait_is_settled(key) ? wait_end(key, ended_ns ?: bpf_ktime_get_ns()) : 0;
}

/* Never attached: user space runs it at the start, to spare itself a system call for each index. */
SEC("raw_tp") int BPF_PROG(np_indexes, __u32 first)
{
	for (__u32 i = 0; i < NP_INDEXES_PER_RUN; i++) {
		__u32 index = first + i;

		if (index < config.max_sockets)
			bpf_map_push_elem(&free_indexes, &index, 0);
	}
	return 0;
}

#ifndef NP_FENTRY
SEC("raw_tp/net_dev_queue") int BPF_PROG(np_departure, struct sk_buff *skb)
{
	return on_departure(PEEK(sk_buff, skb, sk), skb);
}

/*
 * For kprobes too: a kprobe that interrupts another is skipped, and older kernels don't count that.
 * A missed expiry would change a verdict.
 */
SEC("raw_tp/timer_expire_entry") int BPF_PROG(np_timer, __u64 timer)
{
	if ((__u64)PEEK(timer_list, timer, function) == shared.calibration.delack_function)
		on_delack_timer(tcp_of(timer - bpf_core_field_offset(struct inet_connection_sock,
								     icsk_delack_timer)));
	return 0;
}

/* A timer that finds its socket busy is put off, and then goes unseen here. */
SEC("raw_tp/timer_expire_entry") int BPF_PROG(np_probe_timer, __u64 timer)
{
	struct tcp_sock *tp;

	if ((__u64)PEEK(timer_list, timer, function) != shared.calibration.write_timer_function)
		return 0;
	tp = tcp_of(timer - write_timer_offset());
	if (!SK(tp, sk_lock.owned))
		sentinel_timer(tp);
	return 0;
}
#endif

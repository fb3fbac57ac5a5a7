/*
 * Follows a chain of calls over Unix stream sockets. An accepted one knows the process that
 * connected, so its reader can be marked with no hook on the sender.
 */
#pragma once

#include "features/calls.h"

#define STARTS(text, prefix) starts_with(text, prefix, sizeof(prefix) - 1)

static __always_inline bool starts_with(const char *text, const char *prefix, int length)
{
	char differs = 0;

#pragma unroll
	for (int i = 0; i < length; i++)
		differs |= (char)(text[i] ^ prefix[i]);
	return !differs;
}

/* Every program logs and looks up users, and whoever answers that serves the whole host. */
static __always_inline bool is_host_service(const char *path)
{
	char start[16] = {};

	bpf_probe_read_kernel_str(start, sizeof(start), path);
	if (STARTS(start, "/var/"))
		bpf_probe_read_kernel_str(start, sizeof(start), path + sizeof("/var") - 1);
	return STARTS(start, "/run/systemd/") || STARTS(start, "/run/dbus/") ||
	       STARTS(start, "/run/nscd/") || STARTS(start, "/lib/sss/");
}

VERIFIED_ONCE int unix_hear(__u64 socket, __u32 caller_pid)
{
	struct unix_address *address = BPF_CORE_READ((struct unix_sock *)socket, addr);
	const char *path = address->name[0].sun_path;
	struct sock *sk = (void *)socket;
	struct np_unix_hop_event *event;
	struct task_struct *caller;
	__u32 pid = current_pid();

	/* Only an accepted socket shares its address, with its listener. */
	if (BPF_CORE_READ(sk, __sk_common.skc_family) != AF_UNIX || pid == 1 ||
	    BPF_CORE_READ(address, refcnt.refs.counter) < 2 || is_host_service(path))
		return 0;
	if (!mark_of(caller_pid))
		return stranger_report();
	if (!callee_mark(pid, caller_pid))
		return 0;
	event = event_open(sizeof(*event), NP_EVENT_UNIX_HOP, (struct np_conn_id){}, 0,
			   bpf_ktime_get_ns());
	if (!event)
		return 0;
	event->hop.caller_pid = caller_pid;
	event->hop.callee_pid = pid;
	caller = (void *)BPF_CORE_READ(sk, sk_peer_pid, tasks[0].first) -
		 bpf_core_field_offset(struct task_struct, pid_links);
	bpf_core_read(event->hop.caller, NP_COMM_LEN, &caller->comm);
	current_comm(event->hop.callee);
	event->length = BPF_CORE_READ(address, len) - sizeof(__u16);
	bpf_probe_read_kernel(event->path, 1, path);
	bpf_probe_read_kernel_str(event->path + 1, sizeof(event->path) - 1, path + 1);
	event_send(event);
	return 0;
}

/* At every read of a Unix socket on the host. `peer` is NULL for any other kind. */
static __always_inline int on_unix_read(struct sock *sk)
{
	struct pid *peer = READ(sk, sk_peer_pid);
	__u8 callers, *own;
	__u32 caller_pid;

	if (!HOOKS_ENABLED || !peer)
		return 0;
	caller_pid = shared.calibration.pid_level ? pid_number((void *)address_of(peer))
						  : READ(peer, numbers[0].nr);
	callers = mark_of(caller_pid);
	own = target_byte(current_pid());
	if (own && (callers ? !*own || (*own & ~NP_MARK_SHARED) > callers + 1
			    : *own > 1 && *own < NP_MARK_SHARED))
		unix_hear(address_of(sk), caller_pid);
	return 0;
}

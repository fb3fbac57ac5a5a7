/* The back end for kernels that offer no function probes. It needs 6.3 for sock_send_length. */
#define NP_TRACEPOINT
#include "programs.h"

SEC("raw_tp/sock_send_length") int BPF_PROG(np_write, struct sock *sk, int ret)
{
	struct tcp_sock *tp = tcp_of(sk);
	__u16 protocol;

	if (!HOOKS_ENABLED || ret <= 0 || write_was_calm(tp, ret, false))
		return 0;
	protocol = SK(tp, sk_protocol);
	if (protocol == IPPROTO_MPTCP)
		count_unsupported(tp, current_selected());
	else if (protocol == IPPROTO_TCP && write_matters(tp))
		on_write(tp, (struct write){ .bytes = ret });
	return 0;
}

SEC("raw_tp/sock_recv_length") int BPF_PROG(np_unix_read, struct sock *sk)
{
	return on_unix_read(TYPED(sock, sk));
}

/* No TCP tracepoint sees setsockopt(), so this runs for every system call on the host. */
SEC("raw_tp/sys_enter") int BPF_PROG(np_option, void *user_regs, long id)
{
	struct option_call call;

	if (option_call_read(user_regs, id, &call))
		on_option(tcp_of(call.sk), call.name, call.value);
	return 0;
}

/* The back end for kernels with BPF trampolines. */
#define NP_FENTRY
#include "hooks/functions.h"
#include "programs.h"

SEC("fexit/tcp_push") int np_write(const struct tcp_push_call *call)
{
	return tcp_push_returned(call);
}

/* The Nagle test is inlined here. */
SEC("fexit/tcp_write_xmit")
int BPF_PROG(np_xmit, struct sock *sk, __u32 mss_now, int nonagle, int push_one)
{
	if (push_matters(sk))
		push_examine(sk, mss_now, nonagle,
			     push_one == PUSH_LOSS_PROBE ? TRIGGER_TIMER : TRIGGER_PUSH);
	return 0;
}

/* The probe timer sends corked data this way. */
SEC("fexit/tcp_write_wakeup") int BPF_PROG(np_wakeup, struct sock *sk)
{
	return push_matters(sk) ? push_examine(sk, 0, 0, TRIGGER_TIMER) : 0;
}

/* tcp_delack_timer() runs this at once or, if the socket is busy, has its owner run it. */
SEC("fentry/tcp_delack_timer_handler") int BPF_PROG(np_timer, struct sock *sk)
{
	return WITH_SOCKET(sk, on_delack_timer);
}

SEC("fentry/tcp_write_timer_handler") int BPF_PROG(np_probe_timer, struct sock *sk)
{
	return WITH_SOCKET(sk, sentinel_timer);
}

SEC("fentry/unix_stream_recvmsg") int BPF_PROG(np_unix_read, struct socket *socket)
{
	return on_unix_read(socket->sk);
}

SEC("fentry/tcp_setsockopt")
int BPF_PROG(np_option, struct sock *sk, int level, int optname, const int *optval)
{
	return tcp_setsockopt_called(sk, level, optname, optval);
}

SEC("fentry/tcp_getsockopt") int BPF_PROG(np_option_read, struct sock *sk, int level, int optname)
{
	return tcp_getsockopt_called(sk, level, optname);
}

/*
 * For np_option on kernels such as 5.10, whose trampolines can't take tcp_setsockopt()'s struct
 * argument. It has no typed socket, so --explain learns of the change only at the next step.
 */
SEC("raw_tp/sys_enter") int BPF_PROG(np_syscall, void *user_regs, long id)
{
	struct option_call call;

	if (option_call_read(user_regs, id, &call))
		option_note((__u64)call.sk, call.name, call.value);
	return 0;
}

SEC("fentry/tcp_sendmsg") int BPF_PROG(np_sendmsg, struct sock *sk)
{
	return WITH_SOCKET(sk, on_write_start);
}

SEC("fentry/__tcp_transmit_skb") int BPF_PROG(np_prepare, struct sock *sk)
{
	return WITH_SOCKET(sk, on_segment_prepare);
}

SEC("fentry/tcp_event_data_recv") int BPF_PROG(np_accept, struct sock *sk)
{
	return WITH_SOCKET(sk, on_data_accept);
}

/* TCP's two ways into IP. Unlike net_dev_queue, they give a socket that can be read directly. */
SEC("fentry/ip_queue_xmit") int BPF_PROG(np_departure, struct sock *sk, struct sk_buff *skb)
{
	return on_departure(sk, skb);
}

SEC("fentry/inet6_csk_xmit") int BPF_PROG(np_departure6, struct sock *sk, struct sk_buff *skb)
{
	return on_departure(sk, skb);
}

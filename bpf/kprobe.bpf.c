/* The back end for kernels that have kprobes but no trampolines. */
#define NP_KPROBE
#include "hooks/functions.h"
#include "programs.h"

#define ALREADY_THERE (-17)

/*
 * A return probe can't see the arguments. They are kept under the stack pointer, the one thing that
 * tells a call from another that a softirq has nested inside it.
 */
MAP(pushes, LRU_HASH, __u64, struct tcp_push_call, 8192);

SEC("kprobe/tcp_push") int np_write_in(__u64 *regs)
{
	struct tcp_push_call call = { (void *)regs[REG_ARG0], regs[REG_ARG1], regs[REG_ARG2],
				      regs[REG_ARG3] };
	__u64 key = regs[REG_SP];

	/* Before 6.4 the error can come back without its sign extended. */
	if (HOOKS_ENABLED &&
	    (int)bpf_map_update_elem(&pushes, &key, &call, BPF_NOEXIST) == ALREADY_THERE) {
		COUNT(abandoned); /* the last call's return was not seen */
		bpf_map_update_elem(&pushes, &key, &call, BPF_ANY);
	}
	return 0;
}

SEC("kretprobe/tcp_push") int np_write(__u64 *regs)
{
	__u64 key = regs[REG_SP] - RETURN_ADDRESS_BYTES;
	struct tcp_push_call *saved = bpf_map_lookup_elem(&pushes, &key), call;

	if (!saved)
		return 0;
	call = *saved;
	bpf_map_delete_elem(&pushes, &key);
	return tcp_push_returned(&call);
}

SEC("kprobe/unix_stream_recvmsg") int np_unix_read(__u64 *regs)
{
	__u64 socket = regs[REG_ARG0];

	return on_unix_read(PEEK(socket, socket, sk));
}

SEC("kprobe/tcp_setsockopt") int np_option(__u64 *regs)
{
	return tcp_setsockopt_called((void *)regs[REG_ARG0], regs[REG_ARG1], regs[REG_ARG2],
				     (void *)regs[REG_ARG3]);
}

SEC("kprobe/tcp_getsockopt") int np_option_read(__u64 *regs)
{
	return tcp_getsockopt_called((void *)regs[REG_ARG0], regs[REG_ARG1], regs[REG_ARG2]);
}

SEC("kprobe/tcp_sendmsg") int np_sendmsg(__u64 *regs)
{
	return WITH_SOCKET(regs[REG_ARG0], on_write_start);
}

SEC("kprobe/__tcp_transmit_skb") int np_prepare(__u64 *regs)
{
	return WITH_SOCKET(regs[REG_ARG0], on_segment_prepare);
}

SEC("kprobe/tcp_event_data_recv") int np_accept(__u64 *regs)
{
	return WITH_SOCKET(regs[REG_ARG0], on_data_accept);
}

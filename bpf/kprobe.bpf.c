/* The back end for kernels that have kprobes but no trampolines. */
#define NP_KPROBE
#include "hooks/functions.h"
#include "programs.h"

#define PUSH_BITS 11

/*
 * A return probe can't see the arguments. They are kept under the stack pointer, the one thing that
 * tells a call from another that a softirq has nested inside it. A hash map would be half of this
 * back end's cost, so it takes only the calls that find their slot in use.
 */
static struct push_slot {
	__u64 key, users;
	struct tcp_push_call call;
} __attribute__((aligned(64))) push_slots[1 << PUSH_BITS];

MAP(pushes, LRU_HASH, __u64, struct tcp_push_call, 4096);

SEC("kprobe/tcp_push") int np_write_in(__u64 *regs)
{
	struct tcp_push_call call = { (void *)regs[REG_ARG0], regs[REG_ARG1], regs[REG_ARG2],
				      regs[REG_ARG3] };
	__u64 key = regs[REG_SP];
	struct push_slot *slot = &push_slots[address_hash(key, PUSH_BITS)];

	if (!HOOKS_ENABLED)
		return 0;
	if (slot->key == key) {
		COUNT(abandoned); /* the last call's return was not seen */
	} else {
		__sync_fetch_and_add(&slot->users, 1);
		if (*(volatile __u64 *)&slot->users != 1) {
			__sync_fetch_and_add(&slot->users, -1);
			bpf_map_update_elem(&pushes, &key, &call, BPF_ANY);
			return 0;
		}
	}
	slot->call = call;
	slot->key = key;
	return 0;
}

SEC("kretprobe/tcp_push") int np_write(__u64 *regs)
{
	__u64 key = regs[REG_SP] - RETURN_ADDRESS_BYTES;
	struct push_slot *slot = &push_slots[address_hash(key, PUSH_BITS)];
	struct tcp_push_call *saved, call = slot->call;

	if (slot->key == key) {
		slot->key = 0;
		__sync_fetch_and_add(&slot->users, -1);
	} else if ((saved = bpf_map_lookup_elem(&pushes, &key))) {
		call = *saved;
		bpf_map_delete_elem(&pushes, &key);
	} else {
		return 0;
	}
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

/* A tracepoint fires just before packet sockets get a packet. So their filter can tell. */
#include <linux/bpf.h>
#include <linux/if_packet.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define JUST_BEFORE_NS 200000

char program_license[] SEC("license") = "GPL";

/* Other tests' packets would stamp for this namespace's, and so hide a miss. */
const volatile __u32 netns SEC(".rodata.netns") = 0;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
	unsigned int inum;
};
struct net {
	struct ns_common ns;
};
struct net_device {
	struct {
		struct net *net;
	} nd_net;
};
struct sk_buff {
	struct net_device *dev;
};
#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32); /* whether the packet is leaving */
	__type(value, __u64);
	__uint(max_entries, 2);
} stamps SEC(".maps");

static int stamp(struct sk_buff *packet, __u32 is_leaving)
{
	if (BPF_CORE_READ(packet, dev, nd_net.net, ns.inum) == netns)
		bpf_map_update_elem(&stamps, &is_leaving, &(__u64){ bpf_ktime_get_ns() }, BPF_ANY);
	return 0;
}

SEC("raw_tp/netif_receive_skb") int stamp_arrival(struct sk_buff **arguments)
{
	return stamp(arguments[0], 0);
}

SEC("raw_tp/net_dev_queue") int stamp_departure(struct sk_buff **arguments)
{
	return stamp(arguments[0], 1);
}

SEC("raw_tp/qdisc_dequeue") int stamp_late_departure(struct sk_buff **arguments)
{
	return stamp(arguments[3], 1);
}

SEC("socket") int pass_unstamped(struct __sk_buff *packet)
{
	__u32 is_leaving = packet->pkt_type == PACKET_OUTGOING;
	__u64 *stamp_ns = bpf_map_lookup_elem(&stamps, &is_leaving);

	return stamp_ns && bpf_ktime_get_ns() - *stamp_ns > JUST_BEFORE_NS;
}

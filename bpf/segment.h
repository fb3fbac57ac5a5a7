/* The header of a TCP segment. Payload is never read. */
#ifndef NP_BPF_SEGMENT_H
#define NP_BPF_SEGMENT_H

#include "kernel.h"

struct segment {
	__u32 seq;
	__u32 ack;
	__u32 bytes;
	__u16 window;
	__u8 flags;
	__u8 unused;
};

/* On the way in, the buffer starts at the TCP header; on the way out, at or before it. */
static __always_inline bool segment_read(struct sk_buff *skb, struct segment *segment)
{
	__u64 start = address_of(SKB(skb, head)) + SKB(skb, transport_header);
	struct tcp_header header;
	__u32 headers;

	if (bpf_probe_read_kernel(&header, sizeof(header), (void *)start))
		return false;
	headers = (__u32)(start - address_of(SKB(skb, data))) + (header.offset >> 4) * 4;
	*segment = (struct segment){
		.seq = bpf_ntohl(header.seq),
		.ack = bpf_ntohl(header.ack),
		.bytes = SKB(skb, len) - headers,
		.window = bpf_ntohs(header.window),
		.flags = header.flags,
	};
	return (__s32)segment->bytes >= 0;
}

/* Cheaper, from TCP's own notes on a segment that has come in. They lack the window. */
static __always_inline void segment_glance(struct sk_buff *skb, struct segment *segment)
{
	__u32 seq = SKB_CB(skb, seq);
	__u8 flags = SKB_CB(skb, tcp_flags);

	*segment = (struct segment){
		.seq = seq,
		.ack = SKB_CB(skb, ack_seq),
		.bytes = SKB_CB(skb, end_seq) - seq - !!(flags & TH_SYN) - !!(flags & TH_FIN),
		.flags = flags,
	};
}

#endif

/* The header of a TCP segment. Payload is never read. */
#pragma once

#include "kernel/compat.h"

struct segment {
	__u32 seq;
	__u32 ack; /* of an arrival only, as are the window and the flags */
	__u32 bytes;
	__u16 window;
	__u8 flags;
	__u8 unused;
};

static __always_inline __u64 header_address(struct sk_buff *skb)
{
	return address_of(SKB(skb, head)) + SKB(skb, transport_header);
}

/* The buffer starts at the TCP header or before it. */
static __always_inline bool departure_read(struct sk_buff *skb, struct segment *segment)
{
	__u64 start = header_address(skb);
	struct tcp_header header;
	__u32 headers;

	if (bpf_probe_read_kernel(&header, sizeof(header), (void *)start))
		return false;
	headers = (__u32)(start - address_of(SKB(skb, data))) + (header.offset >> 4) * 4;
	*segment =
		(struct segment){ .seq = bpf_ntohl(header.seq), .bytes = SKB(skb, len) - headers };
	return (__s32)segment->bytes >= 0;
}

/*
 * From TCP's own notes on the segment: when the backlog merges two, the header keeps the earlier
 * ACK. Only the window has to come from the header.
 */
static __always_inline bool arrival_read(struct sk_buff *skb, struct segment *segment,
					 bool with_window)
{
	__u32 seq = SKB_CB(skb, seq);
	__u8 flags = SKB_CB(skb, tcp_flags);
	struct tcp_header header;

	*segment = (struct segment){
		.seq = seq,
		.ack = SKB_CB(skb, ack_seq),
		.bytes = SKB_CB(skb, end_seq) - seq - !!(flags & TH_SYN) - !!(flags & TH_FIN),
		.flags = flags,
	};
	if (!with_window)
		return true;
	if (bpf_probe_read_kernel(&header, sizeof(header), (void *)header_address(skb)))
		return false;
	segment->window = bpf_ntohs(header.window);
	return true;
}

/* Whether a full listener on this host has dropped connections. No tracepoint says so. */
#pragma once

#include "output.h"

/* Each is kept twice: by its address, and by its namespace and port. */
struct listener {
	__u64 address;
	__u64 dropped_ns; /* when its count was last seen to have risen */
	__u32 drops;	  /* which also rises for other reasons */
	__u32 is_full;
};

MAP(listeners, LRU_HASH, __u64, struct listener, SIZED_BY_USER);

static __always_inline __u64 listener_key(__u64 socket, __u16 port)
{
	return (__u64)BPF_CORE_READ((struct sock *)socket, __sk_common.skc_net.net) << 16 | port;
}

/* One is kept from the first time that its queue is full. */
VERIFIED_ONCE int listener_examine(__u64 address, __u32 is_adding)
{
	struct sock *sk = (void *)address;
	struct listener seen = { address, .drops = BPF_CORE_READ(sk, sk_drops.counter) }, *known;
	bool has_dropped;
	__u64 key;

	seen.is_full = BPF_CORE_READ(sk, sk_ack_backlog) + is_adding >
		       BPF_CORE_READ(sk, sk_max_ack_backlog);
	if ((!seen.drops && !seen.is_full) ||
	    BPF_CORE_READ(sk, __sk_common.skc_state) != TCP_LISTEN)
		return 0;
	known = bpf_map_lookup_elem(&listeners, &address);
	has_dropped = seen.drops != (known ? known->drops : 0) &&
		      (seen.is_full || (known && known->is_full));
	if (!has_dropped && !seen.is_full && !known)
		return 0;
	key = listener_key(address, BPF_CORE_READ(sk, __sk_common.skc_num));
	known = bpf_map_lookup_elem(&listeners, &key);
	seen.dropped_ns = has_dropped ? bpf_ktime_get_ns() : known ? known->dropped_ns : 0;
	bpf_map_update_elem(&listeners, &address, &seen, BPF_ANY);
	bpf_map_update_elem(&listeners, &key, &seen, BPF_ANY);
	return 0;
}

/* A new socket is still a copy of its listener, whose empty list points to itself. */
static __always_inline void listener_note(__u64 child)
{
	listener_examine((__u64)BPF_CORE_READ((struct tcp_sock *)child, tsorted_sent_queue.next) -
				 bpf_core_field_offset(struct tcp_sock, tsorted_sent_queue),
			 true);
}

/* Of the listener that a client in the same namespace connects to. */
VERIFIED_ONCE int listener_dropped_since(__u64 client, __u32 port, __u64 since_ns)
{
	__u64 key = listener_key(client, port);
	struct listener *listener = bpf_map_lookup_elem(&listeners, &key);

	if (!listener)
		return false;
	listener_examine(listener->address, false);
	listener = bpf_map_lookup_elem(&listeners, &key);
	return listener && listener->dropped_ns >= since_ns;
}

/* The waits that are no holds, from when they are first seen until it is known what they were. */
#pragma once

#include "output.h"

struct wait {
	struct np_wait_event event;
	__u64 counted_ns; /* up to when its length has been added up */
	__u32 baseline;	 /* at its start: the peer's reports of duplicates, or the window's clock */
	__u32 resent_ms; /* on the clock of its timestamps */
	__u8 own, peer;	 /* the NP_BY_ flags of the two ends */
	__u8 is_over;
	__u8 saw_gap; /* the peer asked for the segment */
	__u8 was_seen_over;
};

/* By the socket's address, plus the kind. */
MAP(waits, HASH, __u64, struct wait, SIZED_BY_USER);
static __s64 open_waits;

/* The sockets of those that are out of scope so far, by the id of the other end. */
MAP(unclaimed_waits, LRU_HASH, struct np_conn_id, __u64, SIZED_BY_USER);

/* A selected process has used the end with this id for the first time. */
VERIFIED_ONCE int waits_claim(__u32 send, __u32 recv, __u32 by)
{
	__u64 *address = bpf_map_lookup_elem(&unclaimed_waits, &(struct np_conn_id){ send, recv });

	for (__u64 kind = 0; address && kind < NP_WAIT_KINDS; kind++) {
		struct wait *wait = bpf_map_lookup_elem(&waits, &(__u64){ *address + kind });

		if (wait && wait->event.head.id.send == recv)
			wait->peer |= by;
	}
	return 0;
}

/* What this host's reads tell of a hold: who would read its bytes, and who reads answers. */
#pragma once

#include "state/scope.h"

#define READER_BITS 11
#define OVERHEARD_BITS 10

struct reader {
	__u64 task, since_ns;
};

/* By the first sequence number that it received: the task that read a socket last. */
MAP(readers, LRU_HASH, __u32, struct reader, SIZED_BY_USER);

/* By the socket's address: what was last stored there, and when. It spares most reads the map. */
static struct reader_slot {
	__u64 stored; /* the task and the address; 0 once the socket is gone */
	__u64 jiffies;
} reader_slots[1 << READER_BITS];

/* By process and address: when it last read from there on a one-way connection. */
static __u32 overheard[1 << OVERHEARD_BITS];

static __always_inline __u32 *overheard_from(__u32 process, const struct np_tuple *tuple)
{
	const __u32 *words = (const __u32 *)tuple->remote;

	return &overheard[address_hash((__u64)process << 32 | (words[1] ^ words[3]),
				       OVERHEARD_BITS)];
}

static __always_inline struct reader_slot *reader_slot_of(__u64 address)
{
	return &reader_slots[address_hash(address, READER_BITS)];
}

PROCEDURE reader_examine(struct tcp_sock *tp, __u64 task)
{
	struct reader_slot *slot = reader_slot_of(address_of(tp));
	struct np_tuple tuple __attribute__((aligned(8))) = {};

	if (slot->stored != (task ^ address_of(tp)))
		bpf_map_update_elem(&readers, &(__u32){ first_received(tp) },
				    &(struct reader){ task, bpf_ktime_get_ns() }, BPF_ANY);
	slot->stored = task ^ address_of(tp);
	slot->jiffies = bpf_jiffies64();
	if (READ(tp, data_segs_in) / 4 <= READ(tp, data_segs_out))
		return 0;
	tuple_read(tp, &tuple);
	*overheard_from(bpf_get_current_pid_tgid() >> 32, &tuple) = jiffies_stamp();
	return 0;
}

/* At every read on the host. Returns whether this task has read the socket in this tick before. */
static __always_inline bool reader_note(struct tcp_sock *tp, __u64 task)
{
	struct reader_slot *slot = reader_slot_of(address_of(tp));

	return (slot->stored == (task ^ address_of(tp)) && slot->jiffies == bpf_jiffies64()) ||
	       reader_examine(tp, task);
}

static __always_inline struct reader reader_of(const struct socket_state *state)
{
	const struct reader *reader = bpf_map_lookup_elem(&readers, &state->fixed.id.send);

	return reader ? *reader : (struct reader){};
}

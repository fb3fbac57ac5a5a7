/*
 * The table of sockets that need watching. Each has an index in an array, which the slot of its
 * address usually knows. Only sockets that share a slot pay for a look-up in the hash map.
 */
#pragma once

#include "output.h"
#include "state/socket.h"
#include "state/streams.h"

#define SLOT_BITS 14

/*
 * Lets a healthy socket learn that it is in no table without a look-up. A slot is shared by the
 * sockets whose addresses hash to it, and is seldom written while they are healthy.
 */
struct slot {
	__u32 sockets;
	__u32 timer_jiffies; /* when a delayed-ACK timer last fired */
	__u32 index;	     /* of the socket that was added last */
	union {
		__u32 seen_jiffies; /* when the agent last saw a segment come, with no expiry to
				       follow */
		__u32 is_calm;	    /* in a trace: see state/calm.h */
	};
};

static struct slot slots[1 << SLOT_BITS];
static __s64 bystander_count;

MAP(states, ARRAY, __u32, struct socket_state, SIZED_BY_USER);

/* From a socket's address to its index. Of two CPUs that add one socket, it lets one. */
MAP(sockets, HASH, __u64, __u32, SIZED_BY_USER);

/* A queue, so that an unlocked hook that still has a freed index meets no new owner there. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, SIZED_BY_USER);
} free_indexes SEC(".maps");

static __always_inline struct slot *slot_of(__u64 address)
{
	return &slots[address_hash(address, SLOT_BITS)];
}

static __always_inline bool slot_is_calm(const struct slot *slot)
{
	return slot->is_calm && !config.has.sentinels;
}

/* For a hold, that is. */
static __always_inline bool may_be_watched(const void *sk)
{
	const struct slot *slot = slot_of(address_of(sk));

	return HOOKS_ENABLED && slot->sockets && !slot_is_calm(slot);
}

static __always_inline struct socket_state *table_at(__u32 index, __u64 address)
{
	struct socket_state *state = bpf_map_lookup_elem(&states, &index);

	return state && state->fixed.address == address ? state : NULL;
}

/* Returns -1 for a socket that has none. */
VERIFIED_ONCE int table_index_of(__u64 address)
{
	__u32 *index = bpf_map_lookup_elem(&sockets, &address);

	return index ? (int)*index : -1;
}

static __always_inline struct socket_state *table_get(__u64 address)
{
	return table_at(slot_of(address)->index, address)
		       ?: table_at(table_index_of(address), address);
}

/* As table_get(), but cheaper where most sockets have no entry. */
static __always_inline struct socket_state *socket_find(__u64 address)
{
	return slot_of(address)->sockets ? table_get(address) : NULL;
}

/* Ends the short cut of streams.h. Call it before the hold or the writes are read or changed. */
static __always_inline struct socket_state *stream_settle(struct socket_state *state)
{
	if (state && state->sender.streaming) {
		state->sender.streaming = false;
		stream_close(state->fixed.address, &state->sender.hold);
		state->writes.end_seq = state->sender.hold.end_seq;
		state->writes.call_bytes = 0;
	}
	return state;
}

VERIFIED_ONCE int table_free(__u32 index)
{
	struct socket_state *state = bpf_map_lookup_elem(&states, &index);

	if (state)
		state->fixed.address = 0;
	return (int)bpf_map_push_elem(&free_indexes, &index, 0);
}

VERIFIED_ONCE int table_take(void)
{
	struct socket_state *state;
	__u32 index = -1;

	if (bpf_map_pop_elem(&free_indexes, &index))
		return -1;
	state = bpf_map_lookup_elem(&states, &index);
	if (state) {
		__builtin_memset(state, 0, sizeof(*state));
		state->fixed.index = index;
	}
	return (int)index;
}

/* A blank entry that nothing can find yet, or NULL if the table is full. */
static __always_inline struct socket_state *table_reserve(void)
{
	return table_at(table_take(), 0);
}

/* Returns the socket's entry, which is another if another CPU was faster. */
static __always_inline struct socket_state *table_insert(__u64 address, struct socket_state *state)
{
	struct slot *slot = slot_of(address);

	state->fixed.address = address;
	if (bpf_map_update_elem(&sockets, &address, &state->fixed.index, BPF_NOEXIST)) {
		table_free(state->fixed.index);
		return table_get(address);
	}
	slot->index = state->fixed.index;
	__sync_fetch_and_add(&slot->sockets, 1);
	slot->is_calm = false;
	__sync_fetch_and_add(&shared.sockets, 1);
	if (state->scope.bystander)
		__sync_fetch_and_add(&bystander_count, 1);
	return state;
}

static __always_inline void bystander_clear(struct socket_state *state)
{
	if (state->scope.bystander) {
		state->scope.bystander = false;
		__sync_fetch_and_add(&bystander_count, -1);
	}
}

static __always_inline bool table_is_crowded(void)
{
	return shared.sockets > config.max_sockets / 4 * 3;
}

/* Past these shares of the table, an entry leaves as soon as all its data is acknowledged. */
static __always_inline bool table_is_crowded_for(const struct socket_state *state)
{
	if (state->scope.bystander)
		return bystander_count > config.max_sockets / 16;
	return state->scope.until_close ? table_is_crowded()
					: shared.sockets > config.max_sockets / 2;
}

/* The socket must be locked, or two CPUs could free one index. */
VERIFIED_ONCE int table_remove(__u64 address)
{
	int index = table_index_of(address);

	if (index < 0 || bpf_map_delete_elem(&sockets, &address))
		return 0;
	__sync_fetch_and_add(&slot_of(address)->sockets, -1);
	slot_of(address)->is_calm = false;
	__sync_fetch_and_add(&shared.sockets, -1);
	return table_free(index);
}

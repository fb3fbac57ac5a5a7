/* What the reads of this host tell about a hold: who would read its bytes, and who reads answers.
 */
#ifndef NP_BPF_STATE_READERS_H
#define NP_BPF_STATE_READERS_H

#include "state/scope.h"

#define READER_SLOTS 4096
#define OVERHEARD_BITS 10

/* By the first sequence number that it received: the task that read a socket last. */
MAP(readers, LRU_HASH, __u32, __u64, SIZED_BY_USER);

/* What was last stored there, which spares most reads the map. */
static __u64 readers_stored[READER_SLOTS];

/* By process and address: when it last read from there on a connection that it hardly writes to.
 */
static __u32 overheard[1 << OVERHEARD_BITS];

static __always_inline __u32 *overheard_from(__u32 process, const struct np_tuple *tuple)
{
	const __u32 *words = (const __u32 *)tuple->remote;

	return &overheard[address_hash((__u64)process << 32 | (words[1] ^ words[3]),
				       OVERHEARD_BITS)];
}

PROCEDURE overheard_note(struct tcp_sock *tp)
{
	struct np_tuple tuple __attribute__((aligned(8))) = {};

	tuple_read(tp, &tuple);
	*overheard_from(bpf_get_current_pid_tgid() >> 32, &tuple) = jiffies_stamp();
	return 0;
}

/* At every read on the host. */
static __always_inline void reader_note(struct tcp_sock *tp, __u32 first_seq)
{
	__u64 *stored = &readers_stored[first_seq % READER_SLOTS], task = bpf_get_current_task();

	if (*stored != (task ^ first_seq)) {
		*stored = task ^ first_seq;
		bpf_map_update_elem(&readers, &(__u32){ first_seq }, &(__u64){ task }, BPF_ANY);
	}
	if (READ(tp, data_segs_in) / 4 > READ(tp, data_segs_out))
		overheard_note(tp);
}

static __always_inline __u64 reader_of(const struct socket_state *state)
{
	const __u64 *task = bpf_map_lookup_elem(&readers, &state->fixed.id.send);

	return task ? *task : 0;
}

#endif

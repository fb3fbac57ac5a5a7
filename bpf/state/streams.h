/*
 * A short cut for a stream of small writes, which Nagle holds by the hundred. After a hold's second
 * write, further ones are noted here until stream_settle() moves them to its entry.
 */
#pragma once

#include "kernel/compat.h"

#define STREAM_BITS 10

/* A cache line each, since they are written for every write. */
struct stream {
	__u64 address; /* 0 when free */
	__u32 seq;
	__u32 mss;
	__u32 end_seq;
	__u32 writes;
	__u32 last_write_jiffies;
	__u32 write_bytes[NP_HELD_WRITES];
} __attribute__((aligned(64)));

/* To a struct np_hold or a struct stream. A push that added nothing is no write. */
#define ADD_WRITE(to, write_seq)                                                                   \
	do {                                                                                       \
		__u64 index_ = (to)->writes;                                                       \
		if ((write_seq) == (to)->end_seq)                                                  \
			break;                                                                     \
		if (index_ < NP_HELD_WRITES)                                                       \
			(to)->write_bytes[index_] = (write_seq) - (to)->end_seq;                   \
		(to)->end_seq = (write_seq);                                                       \
		(to)->last_write_jiffies = bpf_jiffies64();                                        \
		(to)->writes = index_ + 1;                                                         \
	} while (0)

static struct stream streams[1 << STREAM_BITS];

static __always_inline struct stream *stream_of(__u64 address)
{
	return &streams[address_hash(address, STREAM_BITS)];
}

/* Returns false if another socket has the slot. */
static __always_inline bool stream_open(__u64 address, const struct np_hold *hold, __u32 mss)
{
	struct stream *stream = stream_of(address);

	if (stream->address)
		return false;
	stream->seq = hold->seq;
	stream->mss = mss;
	stream->end_seq = hold->end_seq;
	stream->writes = hold->writes;
	stream->last_write_jiffies = hold->last_write_jiffies;
	__builtin_memcpy(stream->write_bytes, hold->write_bytes, sizeof(hold->write_bytes));
	barrier();
	stream->address = address;
	return true;
}

/* An unlocked write on the slot's last owner can land late. */
static __always_inline bool stream_is_sound(const struct stream *stream)
{
	return stream->end_seq - stream->seq < stream->mss;
}

/* The socket, if it has a stream whose bytes are all still unsent and short of a segment. */
static __always_inline struct tcp_sock *stream_still_held(__u64 address, void *sk)
{
	struct stream *stream = stream_of(address);
	struct tcp_sock *tp = stream->address == address ? tcp_of(sk) : NULL;

	return tp && stream->seq == READ(tp, snd_nxt) &&
			       READ(tp, write_seq) - stream->seq < stream->mss &&
			       stream_is_sound(stream)
		       ? tp
		       : NULL;
}

/* Returns true if the write only added to the hold, and is now accounted for. */
static __always_inline bool stream_add_write(__u64 address, void *sk)
{
	struct tcp_sock *tp = stream_still_held(address, sk);
	__u32 write_seq;

	if (!tp)
		return false;
	write_seq = READ(tp, write_seq);
	ADD_WRITE(stream_of(address), write_seq);
	return true;
}

static __always_inline void stream_close(__u64 address, struct np_hold *hold)
{
	struct stream *stream = stream_of(address);

	if (stream->address != address)
		return;
	if (stream->seq == hold->seq && stream_is_sound(stream)) {
		hold->end_seq = stream->end_seq;
		hold->writes = stream->writes;
		hold->last_write_jiffies = stream->last_write_jiffies;
		__builtin_memcpy(hold->write_bytes, stream->write_bytes, sizeof(hold->write_bytes));
	}
	stream->address = 0;
}

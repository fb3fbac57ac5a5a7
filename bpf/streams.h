/*
 * A short cut for a stream of small writes, which Nagle holds by the hundred. Once a hold has all
 * the sizes it can keep, further writes are noted here, without a map look-up, until the socket's
 * entry is next fetched.
 */
#ifndef NP_BPF_STREAMS_H
#define NP_BPF_STREAMS_H

#include "kernel.h"

#define STREAM_BITS 10

/* A cache line each, since they are written for every write. */
struct stream {
	__u64 address; /* 0 when free */
	__u32 seq;
	__u32 mss;
	__u32 end_seq;
	__u32 writes;
} __attribute__((aligned(64)));

static struct stream streams[1 << STREAM_BITS];

static __always_inline struct stream *stream_of(__u64 address)
{
	return &streams[address_hash(address, STREAM_BITS)];
}

/* Returns false if another socket has the place. */
static __always_inline bool stream_open(__u64 address, const struct np_hold *hold, __u32 mss)
{
	struct stream *stream = stream_of(address);

	if (stream->address)
		return false;
	stream->seq = hold->seq;
	stream->mss = mss;
	stream->end_seq = hold->end_seq;
	stream->writes = hold->writes;
	barrier();
	stream->address = address;
	return true;
}

/* Returns true if the write only added to the hold, and is now accounted for. */
static __always_inline bool stream_add_write(__u64 address, __u32 snd_nxt, __u32 write_seq)
{
	struct stream *stream = stream_of(address);

	if (stream->address != address || stream->seq != snd_nxt ||
	    write_seq - snd_nxt >= stream->mss)
		return false;
	stream->end_seq = write_seq;
	stream->writes++;
	return true;
}

static __always_inline void stream_close(__u64 address, struct np_hold *hold)
{
	struct stream *stream = stream_of(address);

	if (stream->address != address)
		return;
	/* An unlocked write on the place's last owner can land late. */
	if (stream->seq == hold->seq && stream->end_seq - hold->seq < stream->mss) {
		hold->end_seq = stream->end_seq;
		hold->writes = stream->writes;
	}
	stream->address = 0;
}

#endif

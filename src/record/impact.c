#include "record/impact.h"

#include "record/names.h"

#define STREAM_STALLS 2

static bool is_dense(const struct stall *stall)
{
	return stall->held_us <= (uint64_t)stall->writes * DENSE_WRITE_US;
}

static bool is_ended_by_call(const struct stall *stall)
{
	return stall->released_by == NP_RELEASED_UNCORK ||
	       stall->released_by == NP_RELEASED_NODELAY ||
	       stall->released_by == NP_RELEASED_CLOSE ||
	       (stall->released_by == NP_RELEASED_PUSH && stall->held_by != NP_HELD_AUTOCORK);
}

/* A cork or MSG_MORE that kept a message together and no longer. */
static bool ended_as_meant(const struct stall *stall)
{
	uint64_t written = 0;

	if (stall->held_by != NP_HELD_CORK && stall->held_by != NP_HELD_MSG_MORE)
		return false;
	for (size_t i = 0; i < NP_HELD_WRITES; i++)
		written += stall->write_bytes[i];
	if (is_ended_by_call(stall))
		return stall->idle_us && stall->idle_us < NEGLIGIBLE_US;
	/* The tail of a long write may be a message's end, which waited for the next message. */
	return stall->released_by == NP_RELEASED_FULL_SEGMENT &&
	       (written == stall->bytes || is_dense(stall));
}

static bool is_stream(const struct stall *stall)
{
	bool was_cut =
		stall->released_by == NP_RELEASED_NONE || stall->released_by == NP_RELEASED_CLOSE;

	if (stall->held_by != NP_HELD_NAGLE || !stall->one_way || stall->cause == CAUSE_LOSS)
		return false;
	/* Its last stall, unless the writer then waits for an answer to it all. */
	if (stall->followed_by != SEQUEL_WRITE)
		return stall->earlier_stalls >= STREAM_STALLS &&
		       (was_cut || !stall->writer_asleep) &&
		       (is_dense(stall) || stall->cause != CAUSE_DELAYED_ACK);
	return is_dense(stall) || stall->cause == CAUSE_ROUND_TRIP;
}

/* Only unread bytes prove it: one that has read all might have had the rest at that same read. */
static bool reader_was_busy(const struct stall *stall, const struct peer *peer)
{
	bool read_at_once = peer->read_us && peer->read_us <= WAKE_US;

	/* Where the write was not watched, neither was the read. */
	if (peer->unread_bytes)
		return !read_at_once && !peer->rcvlowat && (peer->read_us || !stall->upper_bound);
	/* Its read of the earlier bytes sent the ACK, and it had the rest a moment later. */
	return stall->cause == CAUSE_LATE_REPLY && stall->evidence == EVIDENCE_INFERRED &&
	       read_at_once && stall->min_rtt_us < NEAR_RTT_US;
}

static bool reader_waited(const struct stall *stall, const struct peer *peer)
{
	if (!peer->read_us)
		return false;
	if (peer->asleep)
		return peer->read_us <= WAKE_US + stall->held_us / 4;
	return peer->read_us <= WAKE_US && !peer->unread_bytes;
}

/* With the receiver known to have waited. */
static enum basis basis_by_writer(const struct stall *stall)
{
	if (stall->followed_by == SEQUEL_REPLY)
		return stall->writer_asleep ? BASIS_BOTH_WAITED : BASIS_WRITER_BUSY;
	if (stall->one_way && stall->earlier_stalls)
		return BASIS_UNDECIDED;
	if (stall->connection.role == ROLE_SERVER)
		return BASIS_READER_WAITED;
	return stall->writer_asleep && !stall->one_way ? BASIS_BOTH_WAITED : BASIS_UNDECIDED;
}

static enum basis basis_of(const struct stall *stall)
{
	const struct peer *peer = stall->peer;

	if (ended_as_meant(stall))
		return BASIS_OWN_RELEASE;
	if (is_stream(stall))
		return BASIS_STREAM;
	/* Behind a lost segment, the bytes could not have been read in any case. */
	if (stall->cause == CAUSE_LOSS || stall->released_by == NP_RELEASED_NONE ||
	    stall->released_by == NP_RELEASED_DISCARDED)
		return BASIS_UNDECIDED;
	if (peer && reader_was_busy(stall, peer))
		return BASIS_READER_BUSY;
	if (stall->followed_by == SEQUEL_WRITE || stall->released_by == NP_RELEASED_FULL_SEGMENT)
		return BASIS_WRITER_WENT_ON;
	if (is_ended_by_call(stall))
		return BASIS_LATE_RELEASE;
	/* An ACK that no timer sent may have waited for a receiver that was busy all that time. */
	if (stall->cause == CAUSE_LATE_REPLY ||
	    (peer && stall->cause == CAUSE_OTHER && stall->released_by == NP_RELEASED_ACK))
		return BASIS_UNDECIDED;
	if (peer && (peer->read_us || peer->unread_bytes))
		return reader_waited(stall, peer) ? basis_by_writer(stall) : BASIS_UNDECIDED;
	if (!stall->followed_by || stall->followed_us > stall->min_rtt_us + SOON_US)
		return BASIS_UNDECIDED;
	/* A capture shows no sleep, but it shows that the writer sent nothing until the answer. */
	if (stall->writer_asleep || (stall->frames[0] && stall->followed_by == SEQUEL_REPLY) ||
	    (stall->followed_by == SEQUEL_CLOSE && stall->connection.role == ROLE_SERVER))
		return BASIS_ANSWERED;
	return stall->followed_by == SEQUEL_REPLY ? BASIS_WRITER_BUSY : BASIS_UNDECIDED;
}

void impact_judge(struct stall *stall)
{
	stall->basis = basis_of(stall);
	stall->impact = basis_table[stall->basis].impact;
}

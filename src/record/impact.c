#include "record/impact.h"

#include "record/names.h"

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

bool impact_wrote_throughout(const struct stall *stall)
{
	return is_dense(stall) && stall->idle_us <= stall->held_us / 4;
}

/* Its answers could come by another connection, so silence on this one is not enough. */
static bool is_stream(const struct stall *stall)
{
	bool is_last =
		stall->after_stream && stall->followed_by != SEQUEL_WRITE && !stall->writer_asleep;

	return stall->held_by == NP_HELD_NAGLE && stall->one_way && !stall->reads_elsewhere &&
	       stall->cause != CAUSE_LOSS && (impact_wrote_throughout(stall) || is_last);
}

static bool was_starved(const struct stall *stall, uint32_t ran_us)
{
	return ran_us && ran_us < NEGLIGIBLE_US + stall->held_us / 4 &&
	       ran_us < stall->held_us * 3 / 4;
}

/* The one whose turn it was wanted a processor all through the hold, and seldom had one. */
static bool waited_for_processor(const struct stall *stall)
{
	bool is_writers_turn =
		stall->followed_by == SEQUEL_WRITE ||
		(stall->released_by != NP_RELEASED_ACK && stall->released_by != NP_RELEASED_TIMER);

	return (was_starved(stall, stall->reader_ran_us) &&
		!(stall->peer && stall->peer->asleep && !stall->peer->unread_bytes)) ||
	       (was_starved(stall, stall->writer_ran_us) &&
		(is_writers_turn || stall->held_by != NP_HELD_NAGLE));
}

/* An event loop has its other connections to see to first. */
static bool reader_waited(const struct stall *stall, const struct peer *peer)
{
	if (peer->asleep || (peer->nonblocking && !peer->unread_bytes))
		return peer->read_us && peer->read_us <= WAKE_US + stall->held_us / 2;
	return peer->read_us && peer->read_us <= WAKE_US && !peer->unread_bytes;
}

/* When a timer ends the hold, an event loop was waiting too, whatever else it had to do. */
static bool writer_waited(const struct stall *stall)
{
	return stall->writer_asleep || (stall->cause == CAUSE_DELAYED_ACK && stall->writer_in_loop);
}

/*
 * An ACK that no timer sent came with a read or a reply, and the receiver may have been busy until
 * then. Only an event loop goes on reading while it owes a reply.
 */
static bool may_have_been_busy(const struct stall *stall, const struct peer *peer)
{
	if (stall->cause == CAUSE_LATE_REPLY)
		return !peer || !peer->nonblocking || stall->evidence != EVIDENCE_OBSERVED;
	return peer && stall->cause == CAUSE_OTHER && stall->released_by == NP_RELEASED_ACK;
}

bool impact_was_answered(const struct stall *stall)
{
	/* With no read seen, a receiver on this host must have been waiting for the bytes. */
	return stall->followed_by && stall->followed_us <= stall->min_rtt_us + SOON_US &&
	       (!stall->is_plain || !stall->peer ||
		(stall->peer->asleep && !stall->peer->unread_bytes));
}

/* With the receiver known to have waited. */
static enum basis basis_by_writer(const struct stall *stall, const struct peer *peer)
{
	bool waits = writer_waited(stall) ||
		     (stall->writer.tid && stall->writer.tid == peer->process.tid && !*peer->host);

	if (stall->followed_by == SEQUEL_REPLY)
		return waits ? BASIS_BOTH_WAITED : BASIS_WRITER_BUSY;
	if (stall->one_way && stall->earlier_stalls)
		return BASIS_UNDECIDED;
	if (stall->connection.role == ROLE_SERVER)
		return BASIS_READER_WAITED;
	return waits && !stall->one_way ? BASIS_BOTH_WAITED : BASIS_UNDECIDED;
}

static enum basis basis_of(const struct stall *stall)
{
	const struct peer *peer = stall->peer;

	if (ended_as_meant(stall))
		return BASIS_OWN_RELEASE;
	if (is_stream(stall))
		return BASIS_STREAM;
	if (waited_for_processor(stall))
		return BASIS_NO_PROCESSOR;
	if (stall->cause == CAUSE_LATE_REPLY && stall->reader_came_late)
		return BASIS_NOT_READING;
	/* Behind a lost segment, the bytes could not have been read in any case. */
	if (stall->cause == CAUSE_LOSS || stall->released_by == NP_RELEASED_NONE ||
	    stall->released_by == NP_RELEASED_DISCARDED)
		return BASIS_UNDECIDED;
	if (stall->followed_by == SEQUEL_WRITE || stall->released_by == NP_RELEASED_FULL_SEGMENT)
		return BASIS_WRITER_WENT_ON;
	if (is_ended_by_call(stall))
		return BASIS_LATE_RELEASE;
	if (stall->cause == CAUSE_LATE_REPLY && stall->writes > NP_HELD_WRITES)
		return BASIS_PACKED;
	if (may_have_been_busy(stall, peer))
		return BASIS_UNDECIDED;
	if (peer && reader_waited(stall, peer))
		return basis_by_writer(stall, peer);
	if (peer && (peer->read_us || peer->unread_bytes))
		return peer->unread_bytes ? BASIS_READER_BUSY : BASIS_UNDECIDED;
	if (!impact_was_answered(stall))
		return BASIS_UNDECIDED;
	/* A capture shows no sleep, but it shows that the writer sent nothing until the answer. */
	if (writer_waited(stall) || (stall->frames[0] && stall->followed_by == SEQUEL_REPLY) ||
	    (stall->followed_by == SEQUEL_CLOSE && stall->connection.role == ROLE_SERVER))
		return BASIS_ANSWERED;
	return stall->followed_by == SEQUEL_REPLY ? BASIS_WRITER_BUSY : BASIS_UNDECIDED;
}

void impact_judge(struct stall *stall)
{
	stall->basis = basis_of(stall);
	stall->impact = basis_table[stall->basis].impact;
}

/*
 * Every cause, with all that belongs to it. The enum and each array are made from this table, so an
 * entry that lacks a column does not compile. output/template.c fills in the {facts}.
 */
#pragma once

/* What a cause's finding adds up. */
enum counted { COUNTS_STALLS, COUNTS_WAITS, COUNTS_WRITES };

/*
 * ID, name in records, title of at most 19 characters, what it counts, the cause whose finding it
 * joins because one fix cures both, advice, and why it happens.
 */
/* clang-format off */
#define CAUSES(X) \
	X(OTHER, "other", "Nagle, cause unsure", STALLS, DELAYED_ACK, NODELAY, \
	  "Why no ACK came sooner is unknown.") \
	X(DELAYED_ACK, "delayed_ack", "Nagle + delayed ACK", STALLS, DELAYED_ACK, NODELAY, \
	  "Inferred, as the peer's timer was not seen: its ACK took far longer than the " \
	  "{rtt} round trip, as one that waits for a timer does.") \
	X(LATE_REPLY, "late_reply", "Nagle + late reply", STALLS, DELAYED_ACK, NODELAY, \
	  "{inferred}The ACK waited for the receiver's read or reply, not for its timer.") \
	X(ROUND_TRIP, "round_trip", "Nagle + round trip", STALLS, DELAYED_ACK, NODELAY, \
	  "Inferred: the peer did not delay its ACK, which took as long as the path does. The " \
	  "shortest round trip was {rtt}.") \
	X(LOSS, "loss", "Nagle + packet loss", STALLS, LOSS, FIX_LOSS, \
	  "Inferred: TCP sent a segment again, or heard of a gap, before the ACK came.") \
	X(CORK, "cork", "TCP_CORK", STALLS, CORK, UNCORK, "") \
	X(MSG_MORE, "msg_more", "MSG_MORE", STALLS, MSG_MORE, DROP_MSG_MORE, "") \
	X(AUTOCORK, "autocork", "autocorking", STALLS, AUTOCORK, SHORTEN_QUEUE, \
	  "An earlier packet of the socket was still queued on this host.") \
	/* From here on only findings have them. */ \
	X(SUSPECTED, "suspected", "suspected remote", WAITS, SUSPECTED, TRACE_SENDER, \
	  "More data came one round trip after each delayed ACK, as if the remote sender had " \
	  "held it. That is inferred: a sender that waits for another reason looks the same.") \
	X(ACK_WAIT, "ack_wait", "delayed ACK only", WAITS, ACK_WAIT, NODELAY_WONT_HELP, \
	  "Not Nagle: nothing was held. {awaited}") \
	X(SEND_BUFFER, "send_buffer", "small send buffer", WRITES, ACK_WAIT, RAISE_SNDBUF, \
	  "Not Nagle: for {limited}, TCP had nothing to send because {name} was waiting for " \
	  "room in its send buffer, which it has fixed at {sndbuf}.") \
	X(TINY_WRITES, "tiny_writes", "tiny writes", WRITES, TINY_WRITES, BUFFER_WRITES, \
	  "{writes}, with TCP_NODELAY set. The header overhead of " \
	  "{overhead} of what was sent.") \
	X(PACKED_STREAM, "packed_stream", "Nagle is helping", WRITES, DELAYED_ACK, \
	  LEAVE_NAGLE_ON, "{writes}, packed by Nagle.")
/* clang-format on */

#define CAUSE_ID(id, ...) CAUSE_##id,
enum cause { CAUSES(CAUSE_ID) CAUSE_COUNT, STALL_CAUSES = CAUSE_SUSPECTED };

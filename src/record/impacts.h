/* Whether a hold cost anyone time, and every basis for saying so. record/impact.c decides. */
#pragma once

/* In the order of a report. IMPACT_NONE is that of a stall recorded before there were impacts. */
enum impact { IMPACT_NONE, IMPACT_BLOCKING, IMPACT_UNKNOWN, IMPACT_HARMLESS, IMPACT_COUNT };

/* ID, name in records, impact, and what it says. */
/* clang-format off */
#define BASES(X) \
	X(NONE, NULL, UNKNOWN, "the recording has no facts on who was waiting.") \
	X(SAID_BLOCKING, NULL, BLOCKING, "the recording says so.") \
	X(SAID_HARMLESS, NULL, HARMLESS, "the recording says so.") \
	X(BOTH_WAITED, "both_waited", BLOCKING, \
	  "{receiver} waited for the bytes, and {name} for {answer}.") \
	X(READER_WAITED, "reader_waited", BLOCKING, \
	  "{receiver} was waiting to read the bytes, which ended what {name} had to send it.") \
	X(ANSWERED, "answered", BLOCKING, \
	  "{receiver} answered or closed as soon as it had the bytes.") \
	X(WRITER_WENT_ON, "writer_went_on", UNKNOWN, \
	  "{name} wrote again before any answer came on this connection.") \
	X(WRITER_BUSY, "writer_busy", UNKNOWN, \
	  "{receiver} answered, but {name} was not waiting on the socket by then.") \
	X(READER_BUSY, "reader_busy", UNKNOWN, \
	  "{receiver} had not read the earlier bytes: it was busy, or it looks before it reads.") \
	X(LATE_RELEASE, "late_release", UNKNOWN, \
	  "{name} ended the hold itself, but well after its last write.") \
	X(PACKED, "packed", UNKNOWN, \
	  "{receiver} was busy, and Nagle packed many writes meanwhile, which can be a gain.") \
	X(UNDECIDED, "undecided", UNKNOWN, "nothing showed whether anyone was waiting.") \
	X(OWN_RELEASE, "own_release", HARMLESS, \
	  "{name} asked for the hold, and ended it with its last write.") \
	X(NO_PROCESSOR, "no_processor", HARMLESS, \
	  "the host was short of processors, and that is what the bytes waited for.") \
	X(NOT_READING, "not_reading", HARMLESS, "{receiver} read nothing until the end.") \
	X(STREAM, "stream", HARMLESS, \
	  "Nagle is packing a one-way stream, and {name} goes on writing.")
/* clang-format on */

#define BASIS_ID(id, ...) BASIS_##id,
enum basis { BASES(BASIS_ID) BASIS_COUNT };

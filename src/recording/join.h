/*
 * Joins the two ends of a stall across recordings, and finds what was recorded twice.
 *
 * The caller makes a key of each record, and feeds them to a join in order of connection, seq,
 * type, host and time. It answers with what to do about each record. The ends are matched on
 * sequence numbers alone: NAT changes the addresses, and two hosts never agree on the time.
 */
#pragma once

#include "record/model.h"

/* Stalls that share a key, because the sequence numbers wrapped, and can still be joined. */
#define JOIN_WRAPS 16

struct join_origin {
	uint64_t row; /* any number that tells the records apart */
	uint32_t run;
	uint32_t host;
};

struct join_key {
	struct np_conn_id id; /* as the sender sees it */
	uint32_t seq;
	uint8_t type;
	uint8_t detail; /* of two copies, the one with more is kept; 0 for one from a capture */
	uint32_t ports; /* the sender's, then the receiver's */
	int64_t time_us;
	struct join_origin origin;
};

enum join_verb {
	JOIN_DROP_COPY,	 /* another recording of the same host has it too */
	JOIN_DROP_MATCH, /* a suspicion, or a capture's inference, that its sender settles */
	JOIN_MERGE,	 /* a stall whose receiver's record is at `partner` */
};

struct join_action {
	uint64_t row;
	uint64_t partner;
	enum join_verb verb;
};

/* Set `act` and zero the rest. It is called at most once for each record, in no useful order. */
struct join {
	void (*act)(struct join *join, const struct join_action *action);
	bool has_pending;
	struct join_key pending;
	size_t stall_count, merged;
	uint64_t inferred; /* the row of a capture's record that a sender's could yet disprove */
	uint64_t stalls[JOIN_WRAPS];
};

/* Room for what a merged stall points to. */
struct join_room {
	struct peer peer;
	struct round round;
};

/* False for a record that there is nothing to decide about. */
bool join_key_make(const struct record *record, struct join_origin origin, struct join_key *key);

void join_add(struct join *join, const struct join_key *key);
void join_finish(struct join *join);

/* Adds the peer. If its timer explains an inferred stall, that becomes an observed delayed ACK. */
void join_merge(struct stall *stall, const struct peer *receiver, struct join_room *room);

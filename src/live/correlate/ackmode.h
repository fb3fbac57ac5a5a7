/* Works out why a socket's ACK state changed between two snapshots of it. */
#pragma once

#include "record/model.h"

#define MAX_CHANGES 2

/* A change of the mode, of ping-pong, or of both. */
struct ack_change {
	uint64_t time_ns;
	enum mode from; /* MODE_NONE for the state in which a socket was found */
	enum mode to;
	enum reason reason;
	enum evidence evidence;
	struct np_ack_state state; /* after it */
};

/* Returns how many changes the step shows, oldest first. */
size_t ackmode_changes(const struct np_step_event *step, struct ack_change changes[MAX_CHANGES]);

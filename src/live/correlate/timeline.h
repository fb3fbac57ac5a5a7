/* Remembers what each socket did lately, and puts both ends' steps together into rounds. */
#pragma once

#include "live/correlate/ackmode.h"
#include "record/round.h"

struct timelines;

struct timelines *timelines_new(void);
void timelines_free(struct timelines *timelines);

void timelines_add(struct timelines *timelines, const struct np_step_event *event,
		   const struct ack_change *changes, size_t change_count);

/* Fills in the last process that used this end, if any has. */
bool timelines_owner(struct timelines *timelines, struct np_conn_id id, struct np_process *owner);

/* The peer's steps around a hold, timed from its start, for round_complete(). For free(). */
struct round *timelines_peer_steps(struct timelines *timelines, const struct np_hold_event *event);

/* The connection's first round if it did not stall; given once, and otherwise NULL. For free(). */
struct round *timelines_first_round(struct timelines *timelines, const struct np_hold_event *event);

/* Conclusions from the kernel's facts about one hold or one timer. */
#pragma once

#include "record/model.h"

struct kernel_traits {
	uint32_t tick_us;
	bool function_probes;
};

/* What followed a hold's release. A time of 0 is for what did not. */
struct sequels {
	uint64_t write_ns;
	uint64_t data_ns;
	uint64_t close_ns;
	uint64_t ack_ns;
	bool asleep; /* the writer, when the peer's data came */
	bool in_loop;
	bool loss; /* by the time that the held bytes were acknowledged */
};

struct verdict {
	enum cause cause;
	enum evidence evidence;
	uint32_t ack_delay_us; /* if the peer's timer was seen to release the hold */
};

/* `peer` is what the receiver saw when the held bytes came, or NULL if it is out of sight. */
struct verdict verdict_of_hold(const struct np_hold_event *event,
			       const struct np_resume_event *peer, const struct sequels *after,
			       struct kernel_traits kernel);

/* What a remote peer has shown in the earlier stalls of a connection. Starts as zero. */
struct habits {
	bool withholds; /* an ACK was late on a clear path */
	bool has_timer;
	bool streams;	   /* not the peer: this end wrote all through the last stall */
	uint8_t timeouts;  /* a bit for each of the latest stalls: a timeout ended it */
	uint8_t timely;	   /* likewise: an ACK came long before any timeout */
	int8_t steadiness; /* late ACKs with a prompt answer after them, less all other ACKs */
};

/* Reconsiders the verdict on a remote peer in the light of its habits, and adds to them. */
enum cause verdict_by_habits(const struct np_hold_event *event, const struct sequels *after,
			     enum cause cause, struct habits *habits);

/* Whether data followed the timer's ACK as closely as if it had been waiting for it. */
bool verdict_sender_waited(const struct np_resume_event *event);

/* What a sender that held nothing was waiting for, as far as its ways show. */
enum awaited verdict_sender_awaited(const struct np_resume_event *event);

/* Why the receiver was delaying its ACKs when its timer fired. */
enum reason verdict_delay_reason(const struct np_resume_event *event);

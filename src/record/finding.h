/* The record that sums up one bug: a program's stalls on a service, with one fix. */
#pragma once

#include "record/model.h"

#define FINDING_ROUNDS 3
#define FINDING_SITES 32
#define FINDING_PIDS 64
#define FINDING_FRAMES 192
#define SENTENCE_SIZE 768

/* Against a baseline. */
enum status { STATUS_NONE, STATUS_NEW, STATUS_KNOWN, STATUS_GONE, STATUS_COUNT };

/* A finding's figures in the baseline. */
struct figures {
	uint64_t stalls;
	uint64_t stalled_us;
	uint64_t stalled_exchanges;
	uint64_t exchanges;
	uint64_t median_us;
	uint64_t p99_us;
};

/* One shape of stalled round, and how many rounds had it. */
struct finding_round {
	const struct round *round;
	uint64_t repeats;
};

/* The sizes of the calls of a stall. Compared as bytes. */
struct write_pattern {
	uint32_t ahead_bytes;
	uint32_t previous_write_bytes;
	uint32_t one_call;
	uint32_t writes;
	uint32_t write_bytes[NP_HELD_WRITES];
};

/* One place in the code whose writes stall. */
struct site {
	enum status status;
	uint64_t stalls;
	uint64_t stalled_us;
	struct write_pattern pattern;
	const struct stack *stack;
	const struct stack *previous_stack;
};

struct finding {
	uint32_t serial;	  /* stays the same while the table lives */
	char id[FINDING_ID_SIZE]; /* ...and this for the same bug in another run */
	const char *host;	  /* NULL in a live run */
	struct process process;	  /* the one that must change; no pid when there are several */
	uint32_t pids[FINDING_PIDS];
	bool more_pids;
	char target[HOST_SIZE]; /* what -p should be given, where that is better than the PIDs */
	bool many_ports;	/* ephemeral ones, of which `service` has the first */
	struct peer peer;
	const struct via *via;
	struct endpoint
		service; /* port 0 in the finding that takes what the table has no room for */
	struct endpoint remote; /* of one of its connections */
	struct endpoint local;	/* the same */
	struct endpoint sender; /* from a capture, which has no process; without a port */
	enum role role;
	enum cause cause;   /* of most of the time */
	enum impact impact; /* the same */
	enum basis basis;

	uint64_t stalls;
	uint64_t cause_stalls; /* of those, how many have its cause, and its impact */
	uint64_t impact_stalls;
	uint64_t stalled_exchanges;
	uint64_t exchanges;
	uint64_t observed;     /* of those, how many had their cause seen rather than inferred */
	uint64_t upper_bounds; /* ...and how many had no write seen */
	uint64_t waits;	       /* CAUSE_SUSPECTED and CAUSE_ACK_WAIT count these, not stalls */
	uint64_t stalled_us;
	uint64_t waited_us;
	uint64_t median_us; /* of the stalls or the waits; these two are within 1% */
	uint64_t p99_us;
	uint64_t max_us;
	double share; /* stalled_us over the time traced; past 1 when connections stall at once */
	uint64_t replies_waiting; /* stalls after which the peer answered the held bytes */
	struct delayed delayed;
	const struct request *worst_request;

	uint32_t min_rtt_us;
	uint32_t sndbuf; /* CAUSE_ACK_WAIT and CAUSE_SEND_BUFFER */
	enum awaited awaited;

	/* The most common end of a hold, and the most common write pattern. */
	enum np_released_by released_by;
	struct write_pattern pattern;
	bool late_nodelay;	   /* sockets that stalled went on to get the option */
	bool back_to_back;	   /* for most of the time, so that the writes could be joined */
	struct np_traffic traffic; /* of the causes that count writes */

	enum advice advice;
	bool quickack_helps; /* set at the receiver before every read */
	enum status status;
	struct figures before;
	const char *setting;  /* the fix in the writer's own program or library, if that is known */
	bool only_by_setting; /* the program's users can't set an option on its sockets */
	const char *stack_note; /* why frames have no names, or what would give them */
	size_t frame_count;	/* of its first stalls, if it is from a capture */
	const uint32_t *frames;
	size_t site_count;
	struct site sites[FINDING_SITES]; /* most time first */
	const struct stack *stack;	  /* of the first site, as is the next */
	const struct stack *previous_stack;
	const struct round *first_round; /* a fast round, if one was seen */
	/* A finding with stalls has at least one; without --explain it is drawn from a stall. */
	size_t round_count;
	struct finding_round rounds[FINDING_ROUNDS];
};

static inline bool finding_is_own_peer(const struct finding *finding)
{
	return finding->process.pid && finding->process.pid == finding->peer.process.pid &&
	       !*finding->peer.host;
}

/* The one to lead with: the worst that is new, or else the worst. It may be empty. */
static inline const struct site *finding_main_site(const struct finding *finding)
{
	for (size_t i = 0; i < finding->site_count; i++)
		if (finding->sites[i].status == STATUS_NEW)
			return &finding->sites[i];
	return finding->sites;
}

/*
 * The raw events of one run, as record.c writes them and replay.c reads them: each as the kernel
 * sent it, among the marks below.
 */
#ifndef NP_TESTS_TAPE_H
#define NP_TESTS_TAPE_H

#include "live/probe/probe.h"

/* A batch ends with a bare header, which has the time at which it was drained. */
enum { TAPE_START = 24, TAPE_BATCH_END, TAPE_END, TAPE_TYPES };

struct tape_start {
	struct np_header head;
	uint32_t sizes[TAPE_TYPES];
	int64_t epoch_ns;
	uint32_t backend, tick_us, sentinels, unused;
};

struct tape_end {
	struct np_header head; /* has the time of detaching */
	struct probe_health health;
};

/* Stacks and cgroups are left out, since they mean nothing away from their host. */
static const uint32_t tape_sizes[TAPE_TYPES] = {
	[NP_EVENT_HOLD] = sizeof(struct np_hold_event),
	[NP_EVENT_RESUME] = sizeof(struct np_resume_event),
	[NP_EVENT_READER] = sizeof(struct np_reader_event),
	[NP_EVENT_SEQUEL] = sizeof(struct np_sequel_event),
	[NP_EVENT_STEP] = sizeof(struct np_step_event),
	[NP_EVENT_TRAFFIC] = sizeof(struct np_traffic_event),
	[NP_EVENT_EXCHANGE] = sizeof(struct np_exchange_event),
	[NP_EVENT_HINT] = sizeof(struct np_header),
	[NP_EVENT_HOP] = sizeof(struct np_hop_event),
	[NP_EVENT_WAIT] = sizeof(struct np_wait_event),
	[NP_EVENT_UNIX_HOP] = sizeof(struct np_unix_hop_event),
	[NP_EVENT_SHARED] = sizeof(struct np_header),
	[TAPE_START] = sizeof(struct tape_start),
	[TAPE_BATCH_END] = sizeof(struct np_header),
	[TAPE_END] = sizeof(struct tape_end),
};

#endif

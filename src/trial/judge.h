/* From what a trial saw to what it may change, and to its verdict. No I/O and no clock. */
#pragma once

#include "record/model.h"
#include "util/spread.h"

/* What one connection did in the first half. */
struct conduct {
	uint64_t stalled_us[IMPACT_COUNT]; /* only Nagle's stalls count as blocking or unknown */
	bool streams;
};

/* Settled before the helper is forked and never again, so that it and the tracer choose alike. */
enum standing { STANDING_NEW, STANDING_HEALTHY, STANDING_CURABLE, STANDING_SPARED };

enum standing standing_of(const struct conduct *conduct);

/* As it is, with the option, and with the option put back. */
enum { BEFORE, AFTER, AGAIN, HALVES };

/* Zeroed, it is empty. */
struct half {
	struct spread times;
	double squares; /* of the times */
	uint64_t segments;
	uint64_t bytes;
	uint64_t stalls;
	uint64_t stalled_us, blocked_us;
	uint64_t lasting_stalls; /* of those, on sockets that did not go on to have the option */
	uint64_t duration_us;
	bool changed_stream;
};

void half_add(struct half *half, uint64_t took_us, uint32_t segments, uint32_t bytes);

/* Fills in the figures and the verdict of a trial whose `sockets` is set. */
void trial_judge(const struct half halves[HALVES], bool sees_clients, struct trial *trial);

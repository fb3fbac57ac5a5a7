/* The page's two bar charts: how long stalls lasted, and when they came. */
#pragma once

#include "record/model.h"

#define HOLD_BARS 144
#define TIME_BARS 60

struct bar {
	uint64_t stalls[EVIDENCE_COUNT];
};

struct charts {
	int64_t first_us;
	int64_t step_us;
	size_t time_count;
	struct bar holds[HOLD_BARS];
	struct bar times[TIME_BARS];
};

void charts_init(struct charts *charts, int64_t first_us, int64_t last_us);
void charts_extend(struct charts *charts, int64_t last_us);
void charts_add(struct charts *charts, const struct record *record);
void charts_print(FILE *out, const struct charts *charts);

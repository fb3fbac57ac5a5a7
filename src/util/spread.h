/* The spread of many durations, in little memory and to within 1%. */
#pragma once

#include "util/util.h"

#define SPREAD_OCTAVES 40

/* Zeroed, it is empty. */
struct spread {
	uint64_t count;
	uint64_t total;
	uint64_t least;
	uint64_t most;
	uint64_t *octaves[SPREAD_OCTAVES];
};

void spread_add(struct spread *spread, uint64_t value, uint32_t count);
void spread_clear(struct spread *spread);

/* The smallest value that `percent` of them don't exceed; 0 if there are none. */
uint64_t spread_percentile(const struct spread *spread, unsigned int percent);

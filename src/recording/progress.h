/* A line on standard error that says how far a long job is, if that is a terminal. */
#pragma once

#include "util/util.h"

struct progress {
	bool enabled;
	bool shown;
	uint64_t next_ns;
};

void progress_init(struct progress *progress);

/* Shows nothing at first, and then at most a few lines a second. `total` is 0 if unknown. */
void progress_show(struct progress *progress, const char *verb, uint64_t records, uint64_t done,
		   uint64_t total);
void progress_clear(struct progress *progress);

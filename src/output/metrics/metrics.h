/* Counts stalls by label set, in bounded memory. metrics_page.h writes the counts out. */
#pragma once

#include <uthash.h>

#include "record/stream.h"

#define METRICS_BOUNDS 9
#define METRICS_MIN_SERIES 3

/* The histogram's upper bounds, but for +Inf. */
extern const uint32_t metrics_bounds_us[METRICS_BOUNDS];

struct metrics_config {
	size_t max_series; /* the overflow series among them */
	uint64_t expire_us;
	bool label_peer;
};

enum series_kind { SERIES_STALLS, SERIES_SUSPECTED, SERIES_KINDS };

struct total {
	uint64_t count;
	uint64_t sum_us;
};

struct series {
	enum series_kind kind;
	struct total total;
	uint64_t buckets[METRICS_BOUNDS]; /* not cumulative */
	int64_t first_us;		  /* since the Unix epoch */
	uint64_t used_us;		  /* on the metrics' own clock */
	uint64_t serial;		  /* how many series were made before this one */
	size_t slot;
	struct series *prev, *next;
	UT_hash_handle hh;
	char labels[];
};

struct metrics {
	struct sink sink;
	struct metrics_config config;
	uint64_t (*now_us)(void);
	struct total totals[SERIES_KINDS]; /* these start at zero and never expire */
	uint64_t upper_bounds;
	/* A series keeps its slot, so a page can be written in pieces while the table changes. */
	struct series **slots;
	size_t free_from; /* no ordinary slot before this one is free */
	size_t count;
	uint64_t made;
	struct series *by_labels;
	struct series *by_use; /* idle longest first */
};

/* Feed it, and free it, through its `sink`. */
struct metrics *metrics_new(const struct metrics_config *config);

/* Drops the series that have been idle for too long. */
void metrics_expire(struct metrics *metrics);

/* The rows that top shows: a snapshot of the findings, with rates, sorted and filtered. */
#pragma once

#include <uthash.h>

#include "findings/findings.h"
#include "record/names.h"
#include "record/words.h"

#define RATE_SAMPLES 10
#define FILTER_SIZE 64

enum order {
	ORDER_IMPACT,
	ORDER_STALLS,
	ORDER_RATE,
	ORDER_P99,
	ORDER_COMM,
	ORDER_CAUSE,
	ORDER_COUNT
};

struct row {
	uint32_t id;
	size_t rank;
	uint32_t pid;
	char comm[NAME_SIZE];
	char peer_comm[NAME_SIZE];
	char service[PHRASE_SIZE];
	char workload[PHRASE_SIZE];
	enum cause cause;
	bool harmless;
	bool inferred; /* for any of its stalls */
	uint64_t stalls, stalled_us, p99_us;
	double rate; /* stalls a second, over the last RATE_SAMPLES updates */

	uint64_t past_stalls[RATE_SAMPLES];
	uint64_t update;
	UT_hash_handle hh;
};

/* Starts as zero. After changing the first three members, call table_arrange(). */
struct table {
	enum order order;
	bool reversed;
	char filter[FILTER_SIZE];

	size_t count; /* that pass the filter */
	struct row **rows;
	size_t total;
	uint64_t stalls, stalled_us, traced_us;

	struct row *by_id;
	uint64_t updates;
	uint64_t past_us[RATE_SAMPLES];
};

void table_update(struct table *table, struct findings *findings, uint64_t traced_us);
void table_arrange(struct table *table);
void table_clear(struct table *table);

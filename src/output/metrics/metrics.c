#include "output/metrics/metrics.h"

#include <utlist.h>

#include "output/metrics/labels.h"
#include "record/names.h"

#define OVERFLOW_LABELS "comm=\"(overflow)\",workload=\"(overflow)\",overflow=\"true\""

/* A delayed ACK takes 40 to 50 ms, by the kernel's tick; a cork's timer, a little over 200 ms. */
const uint32_t metrics_bounds_us[METRICS_BOUNDS] = {
	10000, 25000, 40000, 50000, 100000, 200000, 250000, 500000, 1000000,
};

/* The first slots are kept for these, one for each kind. */
static const char *const overflow_labels[SERIES_KINDS] = {
	[SERIES_STALLS] = "cause=\"(overflow)\"," OVERFLOW_LABELS,
	[SERIES_SUSPECTED] = OVERFLOW_LABELS,
};

static uint64_t monotonic_us(void)
{
	return clock_ns(CLOCK_MONOTONIC) / 1000;
}

static struct series *series_new(struct metrics *metrics, size_t slot, const char *labels)
{
	size_t length = strlen(labels);
	struct series *series = xalloc(sizeof(*series) + length + 1);

	memcpy(series->labels, labels, length + 1);
	series->slot = slot;
	series->serial = metrics->made++;
	metrics->slots[slot] = series;
	metrics->count++;
	HASH_ADD_KEYPTR(hh, metrics->by_labels, series->labels, length, series);
	DL_APPEND(metrics->by_use, series);
	return series;
}

static void series_drop(struct metrics *metrics, struct series *series)
{
	if (series->slot >= SERIES_KINDS && series->slot < metrics->free_from)
		metrics->free_from = series->slot;
	metrics->slots[series->slot] = NULL;
	metrics->count--;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list and the hash agree */
	HASH_DEL(metrics->by_labels, series);
	DL_DELETE(metrics->by_use, series);
	free(series);
}

/* An expired count is not moved to the overflow series: rate() would take it for new stalls. */
void metrics_expire(struct metrics *metrics)
{
	uint64_t now = metrics->now_us();

	while (metrics->by_use && now - metrics->by_use->used_us >= metrics->config.expire_us)
		series_drop(metrics, metrics->by_use);
}

static struct series *series_for(struct metrics *metrics, enum series_kind kind,
				 const struct labels *labels)
{
	struct series *series;

	HASH_FIND(hh, metrics->by_labels, labels->text, labels->length, series);
	if (series)
		return series;
	metrics_expire(metrics);
	for (; metrics->free_from < metrics->config.max_series; metrics->free_from++)
		if (!metrics->slots[metrics->free_from])
			return series_new(metrics, metrics->free_from, labels->text);
	if (metrics->slots[kind])
		return metrics->slots[kind];
	return series_new(metrics, kind, overflow_labels[kind]);
}

static void total_add(struct total *total, uint64_t us)
{
	total->count++;
	total->sum_us += us;
}

static void count(struct metrics *metrics, enum series_kind kind, const struct labels *labels,
		  int64_t time_us, uint64_t us)
{
	struct series *series = series_for(metrics, kind, labels);
	size_t bucket = 0;

	if (!series->total.count) {
		series->kind = kind;
		series->first_us = time_us + (int64_t)us;
	}
	total_add(&series->total, us);
	total_add(&metrics->totals[kind], us);
	while (bucket < METRICS_BOUNDS && us > metrics_bounds_us[bucket])
		bucket++;
	if (bucket < METRICS_BOUNDS)
		series->buckets[bucket]++;
	series->used_us = metrics->now_us();
	DL_DELETE(metrics->by_use, series);
	DL_APPEND(metrics->by_use, series);
}

/* Only a stall has a cause, so the two kinds never share a label set. */
static void metrics_put(struct sink *sink, const struct record *record)
{
	struct metrics *metrics = container_of(sink, struct metrics, sink);
	const struct suspect *suspect = &record->suspect;
	const struct stall *stall = &record->stall;
	bool peer = metrics->config.label_peer;
	struct labels labels = {};

	if (record->type == RECORD_STALL) {
		metrics->upper_bounds += stall->upper_bound;
		labels_add(&labels, "cause", cause_names[stall->cause]);
		labels_add(&labels, "impact", impact_names[stall->impact]);
		labels_add_source(&labels, &stall->writer, &stall->connection, peer);
		count(metrics, SERIES_STALLS, &labels, record->time_us, stall->held_us);
	} else if (record->type == RECORD_SUSPECTED_STALL) {
		labels_add_source(&labels, &suspect->receiver.process, &suspect->connection, peer);
		count(metrics, SERIES_SUSPECTED, &labels, record->time_us, 0);
	}
}

static void metrics_free(struct sink *sink)
{
	struct metrics *metrics = container_of(sink, struct metrics, sink);

	HASH_CLEAR(hh, metrics->by_labels);
	for (size_t slot = 0; slot < metrics->config.max_series; slot++)
		free(metrics->slots[slot]);
	free(metrics->slots);
	free(metrics);
}

struct metrics *metrics_new(const struct metrics_config *config)
{
	struct metrics *metrics = xalloc(sizeof(*metrics));

	metrics->sink = (struct sink){ .put = metrics_put, .free = metrics_free };
	metrics->config = *config;
	metrics->now_us = monotonic_us;
	metrics->slots = xalloc(config->max_series * sizeof(struct series *));
	metrics->free_from = SERIES_KINDS;
	return metrics;
}

/* Prometheus's text format. A full table is megabytes of it, so it is written a piece at a time. */
#pragma once

#include "output/metrics/metrics.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct evbuffer;

struct metrics_page {
	const struct metrics *metrics;
	uint64_t made; /* series made after the page began wait for the next page */
	size_t family;
	size_t slot;
};

/* Expires idle series, and writes the totals. */
void metrics_page_begin(struct metrics_page *page, struct metrics *metrics, struct evbuffer *out);

/* Writes series until `out` holds `size` bytes. Returns false once the page is complete. */
bool metrics_page_continue(struct metrics_page *page, struct evbuffer *out, size_t size);

void metrics_print_header(struct evbuffer *out, const char *name, const char *type,
			  const char *help);

/* A family of one sample, with no labels. */
void metrics_print_single(struct evbuffer *out, const char *name, const char *type,
			  const char *help, double value);

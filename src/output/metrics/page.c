#include "output/metrics/page.h"

#include <event2/buffer.h>

#define EVERY_KIND SERIES_KINDS

typedef void print_fn(struct evbuffer *out, const char *name, const struct series *series);

static double seconds(uint64_t us)
{
	return (double)us / 1e6;
}

static void print_count(struct evbuffer *out, const char *name, const struct series *series)
{
	evbuffer_add_printf(out, "%s{%s} %" PRIu64 "\n", name, series->labels, series->total.count);
}

static void print_histogram(struct evbuffer *out, const char *name, const struct series *series)
{
	const char *labels = series->labels;
	uint64_t below = 0;

	for (size_t i = 0; i < METRICS_BOUNDS; i++) {
		below += series->buckets[i];
		evbuffer_add_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels,
				    seconds(metrics_bounds_us[i]), below);
	}
	evbuffer_add_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels,
			    series->total.count);
	evbuffer_add_printf(out, "%s_sum{%s} %.6f\n", name, labels, seconds(series->total.sum_us));
	evbuffer_add_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels, series->total.count);
}

static void print_first(struct evbuffer *out, const char *name, const struct series *series)
{
	evbuffer_add_printf(out, "%s{%s} %.3f\n", name, series->labels, seconds(series->first_us));
}

static const struct family {
	const char *name, *type, *help;
	enum series_kind kind;
	print_fn *print;
} families[] = {
	{ "nagleprobe_stalls_total", "counter",
	  "Times that TCP held a process's data for --min or longer.", SERIES_STALLS, print_count },
	{ "nagleprobe_stall_duration_seconds", "histogram", "How long the data was held.",
	  SERIES_STALLS, print_histogram },
	{ "nagleprobe_suspected_stalls_total", "counter",
	  "Times that a remote sender seemed to wait for this process's delayed ACK.",
	  SERIES_SUSPECTED, print_count },
	{ "nagleprobe_first_stall_timestamp_seconds", "gauge",
	  "When the series with these labels began to count from zero.", EVERY_KIND, print_first },
};

void metrics_print_header(struct evbuffer *out, const char *name, const char *type,
			  const char *help)
{
	evbuffer_add_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_print_single(struct evbuffer *out, const char *name, const char *type,
			  const char *help, double value)
{
	metrics_print_header(out, name, type, help);
	evbuffer_add_printf(out, "%s %.15g\n", name, value);
}

void metrics_page_begin(struct metrics_page *page, struct metrics *metrics, struct evbuffer *out)
{
	const struct total *totals = metrics->totals;

	metrics_expire(metrics);
	*page = (struct metrics_page){ .metrics = metrics, .made = metrics->made };
	metrics_print_single(out, "nagleprobe_host_stalls_total", "counter",
			     "Every stall since the agent started, expired series included.",
			     (double)totals[SERIES_STALLS].count);
	metrics_print_single(out, "nagleprobe_host_stalled_seconds_total", "counter",
			     "The length of those stalls.", seconds(totals[SERIES_STALLS].sum_us));
	metrics_print_single(
		out, "nagleprobe_host_upper_bound_stalls_total", "counter",
		"Those of them whose length is a bound or an estimate, as no write was seen.",
		(double)metrics->upper_bounds);
	metrics_print_single(out, "nagleprobe_host_suspected_stalls_total", "counter",
			     "Every suspected stall since the agent started.",
			     (double)totals[SERIES_SUSPECTED].count);
	metrics_print_single(out, "nagleprobe_series", "gauge", "Label sets in use.",
			     (double)metrics->count);
	metrics_print_single(out, "nagleprobe_series_limit", "gauge", "The value of --max-series.",
			     (double)metrics->config.max_series);
}

static void print_slot(const struct metrics_page *page, struct evbuffer *out)
{
	const struct series *series = page->metrics->slots[page->slot];
	const struct family *family = &families[page->family];

	if (page->slot == 0)
		metrics_print_header(out, family->name, family->type, family->help);
	if (series && series->serial < page->made &&
	    (family->kind == EVERY_KIND || family->kind == series->kind))
		family->print(out, family->name, series);
}

bool metrics_page_continue(struct metrics_page *page, struct evbuffer *out, size_t size)
{
	while (page->family < ARRAY_SIZE(families) && evbuffer_get_length(out) < size) {
		print_slot(page, out);
		if (++page->slot == page->metrics->config.max_series) {
			page->slot = 0;
			page->family++;
		}
	}
	return page->family < ARRAY_SIZE(families);
}

/* Widths are percentages and heights are pixels, so a chart fits any screen and its text stays. */
#include "output/html/charts.h"

#include <math.h>

#include "output/html/text.h"
#include "record/words.h"

#define TOP 26
#define BASE 166
#define HEIGHT 192
#define SHORTEST_BAR 2.0

/* Hold times are in quarter octaves, with an edge at the delayed-ACK timer's least value. */
#define OCTAVE 4
#define TIMER_BAR (16 * OCTAVE)
#define MOST_TICKS 6

#define DAY_US (86400 * SECOND)

struct plot {
	const struct bar *bars;
	int count;
	double ceiling;
};

static int64_t choose_step(int64_t span_us)
{
	static const int steps_ms[] = { 10,	 20,	  50,	   100,	     200,
					500,	 1000,	  2000,	   5000,     10000,
					30000,	 60000,	  120000,  300000,   600000,
					1800000, 3600000, 7200000, 21600000, 43200000 };
	int64_t least_us = span_us / (TIME_BARS - 1) + 1;

	for (size_t i = 0; i < ARRAY_SIZE(steps_ms); i++)
		if (steps_ms[i] * (int64_t)1000 >= least_us)
			return steps_ms[i] * (int64_t)1000;
	return (least_us / DAY_US + 1) * DAY_US;
}

void charts_init(struct charts *charts, int64_t first_us, int64_t last_us)
{
	*charts = (struct charts){ .step_us = choose_step(last_us - first_us) };
	charts->first_us = first_us - first_us % charts->step_us;
	charts->time_count = (last_us - charts->first_us) / charts->step_us + 1;
}

/* A live run's end is not known ahead, so its bars are merged in pairs as it goes on. */
void charts_extend(struct charts *charts, int64_t last_us)
{
	while (last_us - charts->first_us >= charts->step_us * TIME_BARS) {
		for (size_t i = 1; i < TIME_BARS; i++) {
			for (size_t kind = 0; kind < EVIDENCE_COUNT; kind++)
				charts->times[i / 2].stalls[kind] += charts->times[i].stalls[kind];
			charts->times[i] = (struct bar){};
		}
		charts->step_us *= 2;
		charts->time_count = (charts->time_count + 1) / 2;
	}
	charts->time_count = MAX((int64_t)charts->time_count,
				 (last_us - charts->first_us) / charts->step_us + 1);
}

#define CLAMP(value, low, high) MIN(MAX(value, low), high)

void charts_add(struct charts *charts, const struct record *record)
{
	const struct stall *stall = &record->stall;
	double octaves = log2(fmax((double)stall->held_us, 1) / (double)DELACK_US);
	int64_t hold = TIMER_BAR + (int)floor(octaves * OCTAVE);
	int64_t moment = (record->time_us - charts->first_us) / charts->step_us;

	charts->holds[CLAMP(hold, 0, HOLD_BARS - 1)].stalls[stall->evidence] +=
		record_count(record);
	charts->times[CLAMP(moment, 0, (int64_t)charts->time_count - 1)].stalls[stall->evidence] +=
		record_count(record);
}

static uint64_t bar_total(const struct bar *bar)
{
	return bar->stalls[EVIDENCE_OBSERVED] + bar->stalls[EVIDENCE_INFERRED];
}

/* A round number that halves into a whole one. */
static double choose_ceiling(const struct plot *plot)
{
	static const int rounds[] = { 2, 4, 6, 10 };
	uint64_t most = 0;

	for (int i = 0; i < plot->count; i++)
		most = MAX(most, bar_total(&plot->bars[i]));
	for (uint64_t scale = 1;; scale *= 10)
		for (size_t i = 0; i < ARRAY_SIZE(rounds); i++)
			if (rounds[i] * scale >= most)
				return (double)(rounds[i] * scale);
}

static void plot_open(FILE *out, struct plot *plot, const char *label)
{
	plot->ceiling = choose_ceiling(plot);
	html_print(out, "<svg class=\"chart\" role=\"img\" aria-label=\"$\"", label);
	fprintf(out, " height=\"%d\">\n", HEIGHT);
	for (int half = 0; half <= 2; half++) {
		double value = plot->ceiling * half / 2;
		int y = BASE - (BASE - TOP) * half / 2, thousands = 0;

		for (; value >= 1000 && thousands < 3; thousands++)
			value /= 1000;
		fprintf(out,
			"<line class=\"%s\" x2=\"100%%\" y1=\"%d.5\" y2=\"%d.5\"/>"
			"<text class=\"end\" x=\"-8\" y=\"%d\">%g%.*s</text>\n",
			half ? "grid" : "axis", y, y, y + 4, value, thousands > 0,
			&" kMG"[thousands]);
	}
}

static void plot_bar(FILE *out, const struct plot *plot, int index, const char *range)
{
	const struct bar *bar = &plot->bars[index];
	double width = 100.0 / plot->count, y = BASE;

	if (!bar_total(bar))
		return;
	html_print(out, "<g><title>$: $ stall$</title>", range, GROUPED(bar_total(bar)),
		   words_plural(bar_total(bar)));
	for (int evidence = EVIDENCE_COUNT; evidence--;) {
		double share = (double)bar->stalls[evidence] / plot->ceiling;
		double height = fmax(share * (BASE - TOP), SHORTEST_BAR);

		if (!bar->stalls[evidence])
			continue;
		y -= height;
		fprintf(out,
			"<rect class=\"%s\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%.1f\" "
			"height=\"%.1f\"/>",
			evidence == EVIDENCE_OBSERVED ? "solid" : "hatched", (index + 0.1) * width,
			0.8 * width, y, height);
	}
	fputs("</g>\n", out);
}

static void plot_tick(FILE *out, const struct plot *plot, int edge, const char *label)
{
	double x = 100.0 * edge / plot->count;
	const char *anchor = edge == 0 ? "start" : edge == plot->count ? "end" : "middle";

	fprintf(out,
		"<line class=\"axis\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%d\" y2=\"%d\"/>"
		"<text class=\"%s\" x=\"%.2f%%\" y=\"%d\">",
		x, x, BASE, BASE + 5, anchor, x, BASE + 19);
	html_print(out, "$</text>\n", label);
}

static double hold_edge_us(int bar)
{
	return (double)DELACK_US * exp2((double)(bar - TIMER_BAR) / OCTAVE);
}

static const char *round_duration(double us, char text[DURATION_SIZE])
{
	if (us < 1e3)
		snprintf(text, DURATION_SIZE, "%.0f us", us);
	else if (us < 1e6)
		snprintf(text, DURATION_SIZE, "%.3g ms", us / 1e3);
	else if (us < 6e7)
		snprintf(text, DURATION_SIZE, "%.2g s", us / 1e6);
	else if (us < 3.6e9)
		snprintf(text, DURATION_SIZE, "%.2g min", us / 6e7);
	else
		snprintf(text, DURATION_SIZE, "%.0f h", us / 3.6e9);
	return text;
}

static void print_holds(FILE *out, const struct charts *charts)
{
	int low = TIMER_BAR - 3 * OCTAVE, high = TIMER_BAR + 3 * OCTAVE, stride;
	char from[DURATION_SIZE], to[DURATION_SIZE], range[PHRASE_SIZE];
	struct plot plot;
	double timer_x;

	for (int i = 0; i < HOLD_BARS; i++) {
		if (bar_total(&charts->holds[i]) && i < low)
			low = i - i % OCTAVE;
		if (bar_total(&charts->holds[i]) && i >= high)
			high = i - i % OCTAVE + OCTAVE;
	}
	plot = (struct plot){ .bars = charts->holds + low, .count = high - low };
	stride = (plot.count / OCTAVE + MOST_TICKS - 1) / MOST_TICKS * OCTAVE;
	timer_x = 100.0 * (TIMER_BAR - low) / plot.count;

	fputs("<figure id=\"holds\" class=\"card\"><figcaption><h3>Hold times</h3>"
	      "Stalls by how long they lasted, on a log scale</figcaption>\n",
	      out);
	plot_open(out, &plot, "Histogram of hold times");
	fprintf(out,
		"<line class=\"mark\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"18\" y2=\"%d\"/>"
		"<text class=\"middle strong\" x=\"%.2f%%\" y=\"12\">40 ms ACK timer</text>\n",
		timer_x, timer_x, BASE, timer_x);
	for (int i = low; i < high; i++) {
		snprintf(range, sizeof(range), "%s to %s", round_duration(hold_edge_us(i), from),
			 round_duration(hold_edge_us(i + 1), to));
		plot_bar(out, &plot, i - low, range);
		if (i > low && (i - TIMER_BAR) % stride == 0)
			plot_tick(out, &plot, i - low, from);
	}
	fputs("</svg></figure>\n", out);
}

static const char *moment_label(const struct charts *charts, int edge, char text[HTML_TIME_SIZE])
{
	int64_t time_us = charts->first_us + edge * charts->step_us;

	if (charts->step_us >= DAY_US)
		return html_time(time_us, 0, strlen("2026-01-31"), text);
	if (charts->step_us * (int64_t)charts->time_count >= DAY_US)
		return html_time(time_us, strlen("2026-"), strlen("01-31 12:00"), text);
	return html_time(time_us, strlen("2026-01-31 "),
			 charts->step_us < SECOND ? strlen("12:00:01.11") : strlen("12:00:01"),
			 text);
}

static void print_times(FILE *out, const struct charts *charts)
{
	struct plot plot = { .bars = charts->times, .count = (int)charts->time_count };
	char step[DURATION_SIZE], label[HTML_TIME_SIZE];

	html_print(out,
		   "<figure id=\"times\" class=\"card\"><figcaption><h3>Stalls over time</h3>"
		   "Stalls in each $, by each host's clock, in UTC</figcaption>\n",
		   round_duration((double)charts->step_us, step));
	plot_open(out, &plot, "Stalls over time");
	for (int i = 0; i <= plot.count; i++) {
		moment_label(charts, i, label);
		if (i < plot.count)
			plot_bar(out, &plot, i, label);
		if (i == 0 || i == plot.count || (i == plot.count / 2 && plot.count > 8))
			plot_tick(out, &plot, i, label);
	}
	fputs("</svg></figure>\n", out);
}

void charts_print(FILE *out, const struct charts *charts)
{
	print_holds(out, charts);
	print_times(out, charts);
}

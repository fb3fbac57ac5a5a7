#include "recording/progress.h"

#define INTERVAL_NS 200000000
#define WIDTH 36

void progress_init(struct progress *progress)
{
	*progress = (struct progress){ .enabled = isatty(STDERR_FILENO),
				       .next_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS };
}

/* The cursor is left at the start of the line, where a warning, being longer, covers it. */
void progress_show(struct progress *progress, const char *verb, uint64_t records, uint64_t done,
		   uint64_t total)
{
	if (!progress->enabled || clock_ns(CLOCK_MONOTONIC) < progress->next_ns)
		return;
	progress->next_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS;
	progress->shown = true;
	fprintf(stderr, "%-*s\r", WIDTH,
		FORMAT("%s%s: %" PRIu64 " records", verb,
		       total && done <= total ? FORMAT(" %" PRIu64 "%%", done * 100 / total) : "",
		       records));
}

void progress_clear(struct progress *progress)
{
	if (progress->shown)
		fprintf(stderr, "%*s\r", WIDTH, "");
	progress->shown = false;
}

#include "recording/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "util/util.h"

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
	char line[2 * WIDTH], share[16] = "";

	if (!progress->enabled || clock_ns(CLOCK_MONOTONIC) < progress->next_ns)
		return;
	progress->next_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS;
	progress->shown = true;
	if (total && done <= total)
		snprintf(share, sizeof(share), " %u%%", (unsigned int)(done * 100 / total));
	snprintf(line, sizeof(line), "%s%s: %" PRIu64 " records", verb, share, records);
	fprintf(stderr, "%-*s\r", WIDTH, line);
}

void progress_clear(struct progress *progress)
{
	if (progress->shown)
		fprintf(stderr, "%*s\r", WIDTH, "");
	progress->shown = false;
}

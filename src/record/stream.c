#include "record/stream.h"

#include <utlist.h>

#include "util/util.h"

int sink_flush(struct sink *sink)
{
	return sink->flush ? sink->flush(sink) : 0;
}

void sink_free(struct sink *sink)
{
	if (sink && sink->free)
		sink->free(sink);
}

static void fanout_put(struct sink *sink, const struct record *record)
{
	for (sink = container_of(sink, struct fanout, sink)->first; sink; sink = sink->beside)
		sink->put(sink, record);
}

/* `report --html FILE | head` must still finish the page, and a full disk not end the metrics. */
static int fanout_flush(struct sink *sink)
{
	bool any_well = false;
	int error = 0;

	for (sink = container_of(sink, struct fanout, sink)->first; sink; sink = sink->beside) {
		error = sink_flush(sink);
		any_well |= !error;
	}
	return any_well ? 0 : error;
}

void fanout_add(struct fanout *fanout, struct sink *sink)
{
	fanout->sink = (struct sink){ .put = fanout_put, .flush = fanout_flush };
	LL_APPEND2(fanout->first, sink, beside);
}

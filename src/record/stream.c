#include "record/stream.h"

#include <utlist.h>

void sink_pass(struct sink *sink, const struct record *record)
{
	sink->next->put(sink->next, record);
}

int sink_flush(struct sink *sink)
{
	return sink->flush ? sink->flush(sink) : sink->next ? sink_flush(sink->next) : 0;
}

void sink_free(struct sink *sink)
{
	if (sink && sink->free)
		sink->free(sink);
}

void file_sink_check(struct file_sink *file)
{
	if (!file->error && ferror(file->stream))
		file->error = errno ? -errno : -EIO;
}

static int file_flush(struct sink *sink)
{
	struct file_sink *file = container_of(sink, struct file_sink, sink);

	fflush(file->stream);
	file_sink_check(file);
	return file->error;
}

static void file_free(struct sink *sink)
{
	free(sink);
}

void *file_sink_new(size_t size, FILE *stream, void (*put)(struct sink *, const struct record *))
{
	struct file_sink *file = xalloc(size);

	file->sink = (struct sink){ .put = put, .flush = file_flush, .free = file_free };
	file->stream = stream;
	return file;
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

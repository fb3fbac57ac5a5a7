/* The two ends of a stream of records. Embed one to add state. */
#pragma once

#include "record/model.h"

/* An output, or a stage in front of one. `flush` and `free` may be NULL. */
struct sink {
	void (*put)(struct sink *sink, const struct record *record);
	/* Pushes out what is buffered. Returns 0, or the negative errno of any write so far. */
	int (*flush)(struct sink *sink);
	/* A file that the sink was given stays open. */
	void (*free)(struct sink *sink);
	struct sink *next;   /* of a stage, which flushes that unless it has a `flush` */
	struct sink *beside; /* the next in a fanout */
};

/* The start of an output that writes to a file. */
struct file_sink {
	struct sink sink;
	FILE *stream;
	int error; /* the first, as a negative errno */
};

/* Zeroed room for a struct that starts with a file_sink, which sink_free() frees. */
void *file_sink_new(size_t size, FILE *stream, void (*put)(struct sink *, const struct record *));

/* After writing, while errno still tells why it failed. */
void file_sink_check(struct file_sink *file);

struct source {
	/*
	 * Sends a start, the records and a summary, and flushes now and then. It ends early if the
	 * sink fails, which is for the sink's owner to report. Returns an exit status.
	 */
	int (*run)(struct source *source, struct sink *sink);
	void (*close)(struct source *source);
	/* NULL where there is one host, which the summary covers. Returns 0 if unknown. */
	uint64_t (*traced_us)(const struct source *source, const char *host);
};

/* Feeds several sinks, which it does not own. It fails only once all of them have. */
struct fanout {
	struct sink sink;
	struct sink *first;
};

void fanout_add(struct fanout *fanout, struct sink *sink);

/* From a stage to what it is in front of. */
void sink_pass(struct sink *sink, const struct record *record);
int sink_flush(struct sink *sink);
void sink_free(struct sink *sink);

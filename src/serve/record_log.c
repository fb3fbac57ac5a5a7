#include "serve/record_log.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <poll.h>

#include "os/file.h"
#include "output/sinks.h"

#define BATCH_BYTES 65536
#define BACKLOG_BYTES (512 * 1024UL)
#define RETRY_US 100000
#define START_TEXTS 5

struct record_log {
	struct sink sink;
	const char *path;
	FILE *file;	    /* only its descriptor is written to */
	struct stat status; /* of that file */
	bool failing;
	struct evbuffer *backlog;
	FILE *formatted; /* leads into `backlog` */
	struct sink *json;
	struct event *retry;
	uint64_t dropped;
	uint64_t untold; /* losses that the file has no record of yet */
	struct record start;
	char *start_texts[START_TEXTS];
	struct summary seen; /* in this file */
};

static ssize_t add_to_backlog(void *context, const char *bytes, size_t size)
{
	const struct record_log *log = context;

	return evbuffer_add(log->backlog, bytes, size) ? 0 : (ssize_t)size;
}

/* Returns 0 or an errno. A pipe that polls writable takes PIPE_BUF bytes without blocking. */
static int write_some(struct record_log *log)
{
	struct pollfd file = { .fd = fileno(log->file), .events = POLLOUT };
	size_t most = S_ISREG(log->status.st_mode) ? BATCH_BYTES : PIPE_BUF;
	size_t length = evbuffer_get_length(log->backlog);
	const unsigned char *bytes;
	ssize_t written;

	if (poll(&file, 1, 0) <= 0)
		return EAGAIN;
	length = length < most ? length : most;
	bytes = evbuffer_pullup(log->backlog, (ssize_t)length);
	if (!bytes)
		return ENOMEM;
	written = write(file.fd, bytes, length);
	if (written <= 0)
		return written ? errno : EAGAIN;
	evbuffer_drain(log->backlog, written);
	return 0;
}

static void record_log_flush(struct record_log *log)
{
	int error = 0;

	while (!error && evbuffer_get_length(log->backlog))
		error = write_some(log);
	if (error && log->retry && !evtimer_pending(log->retry, NULL))
		evtimer_add(log->retry, &(struct timeval){ .tv_usec = RETRY_US });
	if (error == EAGAIN || error == EINTR)
		return;
	if (error && !log->failing)
		log_warning("cannot write records to '%s': %s; the metrics go on, and records will "
			    "be dropped until it can be written",
			    log->path, strerror(error));
	log->failing = error != 0;
}

static void on_retry(LIBEVENT_ARGS, void *context)
{
	record_log_flush(context);
}

static void format_record(struct record_log *log, const struct record *record)
{
	log->json->put(log->json, record);
	log->json->flush(log->json);
	if (evbuffer_get_length(log->backlog) >= BATCH_BYTES && !log->failing)
		record_log_flush(log);
}

static void keep_start(struct record_log *log, const struct record *record)
{
	struct start *start = &log->start.start;
	const char **texts[START_TEXTS] = { &start->version, &start->backend, &start->host,
					    &start->kernel, &start->scope };

	log->start = *record;
	for (size_t i = 0; i < START_TEXTS; i++)
		if (*texts[i])
			*texts[i] = log->start_texts[i] = xstrdup(*texts[i]);
}

/* The stalls that it counts are those in this file. */
static void put_summary(struct record_log *log, const struct record *record)
{
	struct record summary = *record;

	summary.summary.stalls = log->seen.stalls;
	summary.summary.stalled_us = log->seen.stalled_us;
	summary.summary.suspected_stalls = log->seen.suspected_stalls;
	summary.summary.harmless_stalls = log->seen.harmless_stalls;
	summary.summary.lost += log->dropped;
	summary.summary.duration_us = record->time_us - log->start.time_us;
	format_record(log, &summary);
}

static void log_put(struct sink *sink, const struct record *record)
{
	struct record_log *log = container_of(sink, struct record_log, sink);

	if (record->type == RECORD_SUMMARY) {
		put_summary(log, record);
		return;
	}
	if (evbuffer_get_length(log->backlog) >= BACKLOG_BYTES) {
		log->dropped += record->type != RECORD_LOST;
		log->untold += record->type == RECORD_LOST ? record->lost : 1;
		return;
	}
	if (log->untold) {
		format_record(
			log, &(struct record){ RECORD_LOST, record->time_us, .lost = log->untold });
		log->untold = 0;
	}
	if (record->type == RECORD_START)
		keep_start(log, record);
	summary_count(&log->seen, record);
	format_record(log, record);
}

static int log_flush(struct sink *sink)
{
	record_log_flush(container_of(sink, struct record_log, sink));
	return 0;
}

struct sink *record_log_sink(struct record_log *log)
{
	log->sink = (struct sink){ .put = log_put, .flush = log_flush };
	return &log->sink;
}

static void drop_backlog(struct record_log *log)
{
	char *line;

	while ((line = evbuffer_readln(log->backlog, NULL, EVBUFFER_EOL_LF))) {
		log->dropped++;
		free(line);
	}
}

static void use_file(struct record_log *log, FILE *file)
{
	if (log->file)
		output_close(log->file, log->path, 0);
	log->file = file;
	fstat(fileno(file), &log->status);
}

/* A run that ended on a full disk leaves half a line, which must not swallow the next record. */
static void end_last_line(struct record_log *log)
{
	AUTO_FD fd =
		S_ISREG(log->status.st_mode)
			? open(FORMAT("/proc/self/fd/%d", fileno(log->file)), O_RDONLY | O_CLOEXEC)
			: -1;
	char last;

	if (pread(fd, &last, 1, log->status.st_size - 1) == 1 && last != '\n')
		evbuffer_add(log->backlog, "\n", 1);
}

void record_log_reopen(struct record_log *log)
{
	struct stat old = log->status;
	FILE *file;

	/* Nothing else is rotated, and to open a FIFO with no reader would block. */
	if (!S_ISREG(old.st_mode) || log->file == stdout)
		return;
	record_log_flush(log);
	file = output_open(log->path);
	if (!file)
		return;
	use_file(log, file);
	if (log->status.st_dev == old.st_dev && log->status.st_ino == old.st_ino &&
	    log->status.st_size)
		return;
	drop_backlog(log);
	log->seen = (struct summary){ 0 };
	log->start.time_us = wall_clock_us();
	format_record(log, &log->start);
	record_log_flush(log);
}

struct record_log *record_log_open(const char *path)
{
	FILE *file = output_open(path);
	struct record_log *log;

	if (!file)
		return NULL;
	log = xalloc(sizeof(*log));
	log->path = path;
	log->backlog = must(evbuffer_new());
	log->formatted =
		must(fopencookie(log, "w", (cookie_io_functions_t){ .write = add_to_backlog }));
	log->json = json_sink_new(log->formatted);
	use_file(log, file);
	end_last_line(log);
	return log;
}

void record_log_attach(struct record_log *log, struct event_base *events)
{
	log->retry = evtimer_new(events, on_retry, log);
}

int record_log_fd(const struct record_log *log)
{
	return S_ISREG(log->status.st_mode) ? 0 : fileno(log->file);
}

uint64_t record_log_dropped(const struct record_log *log)
{
	return log->dropped;
}

void record_log_close(struct record_log *log)
{
	record_log_flush(log);
	drop_backlog(log);
	if (log->dropped)
		log_warning("%" PRIu64 " records could not be written to '%s'", log->dropped,
			    log->path);
	if (log->retry)
		event_free(log->retry);
	log->json->free(log->json);
	fclose(log->formatted);
	evbuffer_free(log->backlog);
	for (size_t i = 0; i < START_TEXTS; i++)
		free(log->start_texts[i]);
	output_close(log->file, log->path, 0);
	free(log);
}

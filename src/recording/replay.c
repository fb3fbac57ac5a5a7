#include "recording/replay.h"

#include <signal.h>

#include "capture/capture.h"
#include "os/file.h"
#include "recording/progress.h"
#include "recording/runs.h"

#define CHECK_EVERY 4096 /* records between looks at the clock and at the output */

/* The receiver's record, taken out of the parcel so that the stall can go in. */
struct partner {
	struct peer peer;
	struct workload workload;
	struct connection connection;
	uint32_t host;
};

struct replay {
	struct source source;
	const struct filter *filter;
	struct store *store;
	struct runs *runs;
	const struct runs_total *total;
	struct progress progress;
	uint64_t total_bytes, read_bytes;
	uint64_t records, copies;
	struct parcel parcel;
};

static bool keep_record(struct replay *replay, struct reader *reader)
{
	const struct record *record = &replay->parcel.record;
	struct join_origin origin = {};

	if (!runs_add(replay->runs, reader, record, &origin))
		return false;
	if (record->type == RECORD_START || record->type == RECORD_SUMMARY ||
	    record->type == RECORD_LOST)
		return true;
	if (++replay->records % CHECK_EVERY == 0)
		progress_show(&replay->progress, "Reading", replay->records,
			      replay->read_bytes + reader_position(reader), replay->total_bytes);
	store_add(replay->store, &replay->parcel, origin);
	return !store_failed(replay->store);
}

/* Takes the records of a capture as if a recording had them. */
struct captured {
	struct sink sink;
	struct replay *replay;
	struct reader *reader;
	struct summary seen;
	bool failed;
};

static void captured_put(struct sink *sink, const struct record *record)
{
	struct captured *captured = container_of(sink, struct captured, sink);
	struct parcel *parcel = &captured->replay->parcel;

	parcel->record = *record;
	parcel->used = 0;
	summary_count(&captured->seen, record);
	if (record->type == RECORD_SUMMARY)
		parcel->record.summary.stalls = captured->seen.stalls;
	captured->failed = captured->failed || !keep_record(captured->replay, captured->reader);
}

static int captured_flush(struct sink *sink)
{
	return container_of(sink, struct captured, sink)->failed ? -EIO : 0;
}

static bool read_any(struct replay *replay, struct reader *reader, const char *name)
{
	struct captured captured = {
		{ .put = captured_put, .flush = captured_flush }, replay, reader, .failed = false
	};
	enum reader_status status;

	if (capture_is_next(reader_file(reader)))
		return capture_read(reader_file(reader), name, &captured.sink) && !captured.failed;
	do
		status = reader_next(reader, &replay->parcel);
	while (status == READER_RECORD && keep_record(replay, reader));
	if (status == READER_END)
		runs_end_file(replay->runs, reader);
	return status == READER_END;
}

static void on_interrupt(int number UNUSED)
{
}

/* Ctrl-C is what ends `tcpdump -w - | nagleprobe report -`, so the first is left to tcpdump. */
static bool read_file(struct replay *replay, const char *path)
{
	bool standard = path_is_standard(path), is_read;
	const char *name = standard ? "standard input" : path;
	int fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	struct sigaction once = { .sa_handler = on_interrupt,
				  .sa_flags = SA_RESTART | SA_RESETHAND };
	struct sigaction before;
	struct reader *reader;
	struct stat status;

	if (fd < 0) {
		log_error("can't read %s: %s", path, strerror(errno));
		return false;
	}
	sigaction(SIGINT,
		  standard && !fstat(fd, &status) && S_ISFIFO(status.st_mode) ? &once : NULL,
		  &before);
	reader = reader_new(fd, name);
	is_read = read_any(replay, reader, name);
	replay->read_bytes += reader_position(reader);
	reader_free(reader);
	sigaction(SIGINT, &before, NULL);
	return is_read;
}

/* Leaves the stall in the parcel, as it found it. */
static bool load_partner(struct replay *replay, struct stored *stall, struct partner *partner)
{
	const struct suspect *suspect = &replay->parcel.record.suspect;
	const char *host;

	if (!store_get(replay->store, stall->action.partner, &replay->parcel, &partner->host))
		return false;
	partner->peer = suspect->receiver;
	partner->connection = suspect->connection;
	if (suspect->receiver.process.workload) {
		partner->workload = *suspect->receiver.process.workload;
		partner->peer.process.workload = &partner->workload;
	}
	host = runs_host_name(replay->runs, partner->host);
	if (host && partner->host != stall->host)
		snprintf(partner->peer.host, sizeof(partner->peer.host), "%s", host);
	return store_get(replay->store, stall->row, &replay->parcel, &stall->host);
}

static void play_record(struct replay *replay, struct sink *sink, struct stored *stored)
{
	bool merges = stored->action.row && stored->action.verb == JOIN_MERGE;
	struct record *record = &replay->parcel.record;
	struct partner partner;
	struct join_room room;

	if (stored->action.row && !merges) {
		replay->copies +=
			stored->action.verb == JOIN_DROP_COPY && record->type == RECORD_STALL;
		return;
	}
	if (merges && !load_partner(replay, stored, &partner))
		return;
	if (merges)
		join_merge(&record->stall, &partner.peer, &room);
	record->host = runs_host_name(replay->runs, stored->host);
	if (filter_passes(replay->filter, record, merges ? &partner.connection : NULL))
		sink->put(sink, record);
}

static void describe_scope(const struct replay *replay, char *scope, size_t size)
{
	const struct runs_total *total = replay->total;

	scope[0] = '\0';
	if (total->runs > 1)
		text_append(scope, size, "%" PRIu64 " runs", total->runs);
	else
		text_append(scope, size, "%s", total->start.scope ?: "one run");
	if (total->runs > 1 && total->hosts > 1)
		text_append(scope, size, " on %" PRIu32 " hosts", total->hosts);
}

static void send_start(const struct replay *replay, struct sink *sink)
{
	struct record record = { .type = RECORD_START, .time_us = replay->total->first_us };
	uint64_t min_us = replay->filter->min_us;
	char scope[2 * PHRASE_SIZE], filter[PHRASE_SIZE];

	record.start = replay->total->start;
	if (min_us && min_us < record.start.min_us)
		log_warning("holds shorter than %s were not recorded, so a lower --min can't show "
			    "them; record again with that --min",
			    DURATION(record.start.min_us));
	record.start.min_us = MAX(record.start.min_us, min_us);
	describe_scope(replay, scope, sizeof(scope));
	record.start.scope = scope;
	record.start.filter = filter_words(replay->filter, filter, sizeof(filter));
	if (record.start.filter)
		text_append(scope, sizeof(scope), ", only %s", filter);
	record.start.until_us = replay->total->last_us;
	sink->put(sink, &record);
}

static void send_summary(const struct replay *replay, struct sink *sink)
{
	struct record record = { .type = RECORD_SUMMARY, .time_us = replay->total->last_us };

	record.summary = replay->total->summary;
	record.summary.holds -= replay->copies;
	if (replay->copies)
		log_warning("runs overlap: %" PRIu64 " stalls were recorded again, and count once",
			    replay->copies);
	sink->put(sink, &record);
}

static int replay_run(struct source *source, struct sink *sink)
{
	struct replay *replay = container_of(source, struct replay, source);
	struct stored stored;

	send_start(replay, sink);
	while (store_next(replay->store, &replay->parcel, &stored)) {
		play_record(replay, sink, &stored);
		if (stored.row % CHECK_EVERY)
			continue;
		if (sink_flush(sink))
			break;
		progress_show(&replay->progress, "Analysing", stored.row, stored.row,
			      replay->records);
	}
	progress_clear(&replay->progress);
	if (store_failed(replay->store))
		return EXIT_FAILED;
	send_summary(replay, sink);
	return EXIT_DONE;
}

static uint64_t replay_traced_us(const struct source *source, const char *host)
{
	const struct replay *replay = container_of(source, struct replay, source);

	return runs_traced_us(replay->runs, host);
}

static void replay_close(struct source *source)
{
	struct replay *replay = container_of(source, struct replay, source);

	progress_clear(&replay->progress);
	runs_free(replay->runs);
	store_free(replay->store);
	free(replay);
}

struct source *replay_open(char *const *paths, int count, const struct filter *filter, bool quiet)
{
	struct replay *replay = xalloc(sizeof(*replay));
	bool read = true;

	replay->source = (struct source){ replay_run, replay_close, replay_traced_us };
	replay->filter = filter;
	replay->store = store_new();
	replay->runs = runs_new(replay->store);
	replay->total_bytes = paths_total_size(paths, count);
	progress_init(&replay->progress);
	for (int i = 0; read && i < count; i++)
		read = read_file(replay, paths[i]);
	for (uint64_t done = CHECK_EVERY; read && store_join(replay->store, CHECK_EVERY);
	     done += CHECK_EVERY)
		progress_show(&replay->progress, "Joining", done, done, replay->records);
	progress_clear(&replay->progress);
	replay->progress.enabled &= !quiet;
	replay->total = read ? runs_finish(replay->runs) : NULL;
	if (replay->total)
		return &replay->source;
	replay_close(&replay->source);
	return NULL;
}

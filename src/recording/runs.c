#include "recording/runs.h"

#include <uthash.h>

struct host {
	uint32_t index;
	uint64_t traced_us;
	int64_t traced_until_us;
	UT_hash_handle hh;
	char name[HOST_SIZE]; /* "" for runs that name none */
};

struct run {
	bool open;
	bool has_start;
	struct host *host; /* NULL until it is needed, in a run that names none */
	int64_t first_us, last_us;
	uint64_t stalls, lost;
};

struct runs {
	struct runs_total total;
	struct run run;
	struct store *store;
	struct host *by_name;
	struct host *by_index[HOST_LIMIT];
};

struct runs *runs_new(struct store *store)
{
	struct runs *runs = xalloc(sizeof(*runs));

	runs->store = store;
	runs->total.start.schema = SCHEMA_VERSION;
	runs->total.first_us = INT64_MAX;
	return runs;
}

void runs_free(struct runs *runs)
{
	const struct start *start = &runs->total.start;

	HASH_CLEAR(hh, runs->by_name);
	for (uint32_t i = 0; i < runs->total.hosts; i++)
		free(runs->by_index[i]);
	free((char *)start->version);
	free((char *)start->backend);
	free((char *)start->host);
	free((char *)start->kernel);
	free((char *)start->scope);
	free(runs);
}

static struct host *find_host(const struct runs *runs, const char *name)
{
	struct host *host;

	HASH_FIND_STR(runs->by_name, name, host);
	return host;
}

static struct host *intern_host(struct runs *runs, const char *given)
{
	char name[HOST_SIZE];
	struct host *host;

	text_from_bytes(given ?: "", HOST_SIZE, name, sizeof(name));
	host = find_host(runs, name);
	if (host)
		return host;
	if (runs->total.hosts == HOST_LIMIT) {
		log_error("the recordings name more than %d hosts; report on fewer at once",
			  HOST_LIMIT);
		return NULL;
	}
	host = xalloc(sizeof(*host));
	memcpy(host->name, name, strlen(name) + 1);
	host->index = runs->total.hosts++;
	runs->by_index[host->index] = host;
	HASH_ADD_STR(runs->by_name, name, host);
	return host;
}

static void keep_if_agreed(const struct runs *runs, const char **kept, const char *text)
{
	if (runs->total.runs == 1 && text) {
		*kept = xstrdup(text);
	} else if (*kept && (!text || strcmp(*kept, text) != 0)) {
		free((char *)*kept);
		*kept = NULL;
	}
}

static void open_run(struct runs *runs, const struct start *start, int64_t time_us)
{
	struct start *all = &runs->total.start;

	runs->total.runs++;
	runs->run = (struct run){
		.open = true, .has_start = start->schema, .first_us = time_us, .last_us = time_us
	};
	keep_if_agreed(runs, &all->version, start->version);
	keep_if_agreed(runs, &all->backend, start->backend);
	keep_if_agreed(runs, &all->host, start->host);
	keep_if_agreed(runs, &all->kernel, start->kernel);
	keep_if_agreed(runs, &all->scope, start->scope);
	all->min_us = MAX(all->min_us, start->min_us);
}

static void close_run(struct runs *runs, const struct summary *summary)
{
	struct summary *all = &runs->total.summary;
	struct run *run = &runs->run;
	/* Without its start, the file may be only the tail of what the summary covers. */
	bool is_timed = summary->duration_us && run->has_start;
	uint64_t duration_us =
		is_timed ? summary->duration_us : (uint64_t)(run->last_us - run->first_us);

	if (run->host)
		store_add_span(runs->store,
			       (struct span){ .from_us = run->first_us,
					      .to_us = run->first_us + (int64_t)duration_us,
					      .host = run->host->index });
	all->duration_us = MAX(all->duration_us, duration_us);
	runs->total.first_us = MIN(runs->total.first_us, run->first_us);
	runs->total.last_us = MAX(runs->total.last_us, run->last_us);
	all->holds += summary->holds > run->stalls ? summary->holds : run->stalls;
	all->lost += summary->lost > run->lost ? summary->lost : run->lost;
	all->cut_short |= summary->cut_short;
	all->captures += summary->captures;
	all->blind_captures += summary->blind_captures;
	all->packets += summary->packets;
	all->tcp_packets += summary->tcp_packets;
	all->connections += summary->connections;
	all->one_way_connections += summary->one_way_connections;
	all->writes += summary->writes;
	all->exchanges += summary->exchanges;
	all->saw_other_waits =
		summary->saw_other_waits && (all->saw_other_waits || runs->total.runs == 1);
	all->timers += summary->timers;
	all->unsupported += summary->unsupported;
	run->open = false;
}

static void abandon_run(struct runs *runs, struct reader *reader, const char *what)
{
	if (!runs->run.open)
		return;
	reader_warn(reader, FORMAT("%s has no summary, so it was cut short; its short holds and "
				   "its last losses are not counted",
				   what));
	close_run(runs, &(struct summary){ .cut_short = true });
}

void runs_end_file(struct runs *runs, struct reader *reader)
{
	abandon_run(runs, reader, "the last run");
}

static void widen_run(struct run *run, const struct record *record)
{
	int64_t end_us = record->time_us;

	if (record->type == RECORD_STALL) {
		run->stalls += record_count(record);
		end_us += (int64_t)record->stall.held_us;
	}
	if (!run->has_start && record->time_us < run->first_us)
		run->first_us = record->time_us;
	run->last_us = MAX(run->last_us, end_us);
}

static void end_run(struct runs *runs, struct reader *reader, const struct summary *summary)
{
	if (summary->stalls != runs->run.stalls)
		reader_warn(reader, FORMAT("the summary counts %" PRIu64
					   " stalls, but the run holds %" PRIu64
					   "; the report covers those it holds",
					   summary->stalls, runs->run.stalls));
	close_run(runs, summary);
}

/* A report on several hosts is a run that names none, and whose records each name theirs. */
static struct host *place_record(struct runs *runs, const struct record *record)
{
	if (record->host && *record->host)
		return intern_host(runs, record->host);
	if (!runs->run.host)
		runs->run.host = intern_host(runs, NULL);
	return runs->run.host;
}

bool runs_add(struct runs *runs, struct reader *reader, const struct record *record,
	      struct join_origin *origin)
{
	const struct host *host;

	if (record->type == RECORD_START) {
		abandon_run(runs, reader, "the run before this line");
		open_run(runs, &record->start, record->time_us);
		if (record->start.host)
			runs->run.host = intern_host(runs, record->start.host);
		return runs->run.host || !record->start.host;
	}
	if (!runs->run.open) {
		reader_warn(reader,
			    "no start record comes before this one, so its host is unknown");
		open_run(runs, &(struct start){ 0 }, record->time_us);
	}
	widen_run(&runs->run, record);
	if (record->type == RECORD_SUMMARY) {
		end_run(runs, reader, &record->summary);
		return true;
	}
	if (record->type == RECORD_LOST) {
		runs->run.lost += record->lost;
		return true;
	}
	host = place_record(runs, record);
	if (!host)
		return false;
	origin->run = runs->total.runs;
	origin->host = host->index;
	return true;
}

const struct runs_total *runs_finish(struct runs *runs)
{
	struct span span;

	while (store_next_span(runs->store, &span)) {
		struct host *host = runs->by_index[span.host];

		if (span.to_us <= host->traced_until_us)
			continue;
		span.from_us = MAX(span.from_us, host->traced_until_us);
		host->traced_us += span.to_us - span.from_us;
		host->traced_until_us = span.to_us;
		runs->total.summary.duration_us =
			MAX(runs->total.summary.duration_us, host->traced_us);
	}
	return store_failed(runs->store) ? NULL : &runs->total;
}

const char *runs_host_name(const struct runs *runs, uint32_t host)
{
	const char *name = runs->by_index[host]->name;

	return runs->total.hosts > 1 && *name ? name : NULL;
}

uint64_t runs_traced_us(const struct runs *runs, const char *host_name)
{
	const struct host *host = find_host(runs, host_name ?: "");

	return host ? host->traced_us : 0;
}

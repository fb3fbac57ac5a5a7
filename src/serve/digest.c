#include "serve/digest.h"

#include <math.h>

#include "findings/stage.h"
#include "output/sinks.h"
#include "version.h"

#define MOST_ENTRIES 640
#define SINGLE_ENTRIES 256 /* with fewer than these, each stall has an entry of its own */
#define STEPS_IN_OCTAVE 8  /* stalls that share an entry are this close in length */
#define MINUTE_US (60 * SECOND)
#define STALLS_BYTES 750000
#define ALL_BYTES 1000000

struct key {
	uint64_t subject;
	uint64_t serial; /* of one that is not shared */
	uint8_t type, cause, impact, upper_bound;
	int32_t step;
};

struct entry {
	struct key key;
	struct record record; /* the latest, with the time of the first */
	struct peer peer;
	struct workload workload;
	uint64_t total_us;
	int64_t used_us;
	UT_hash_handle hh;
};

struct digest {
	struct sink sink;
	struct metrics_config config;
	struct start start;
	int64_t began_us;
	int64_t dropped_us; /* when an entry last had to make room */
	uint64_t serial;
	struct entry *entries; /* used longest ago first */
};

/* Anyone may fetch the page. So these list what it keeps: no PID, size or moment, and no peer's
 * name. */
static struct process process_redact(const struct process *process, struct workload *room)
{
	struct process kept = { .workload = process->workload
						    ? memcpy(room, process->workload, sizeof(*room))
						    : NULL };

	memcpy(kept.comm, process->comm, sizeof(kept.comm));
	return kept;
}

static struct connection connection_redact(const struct connection *connection, bool keeps_peer)
{
	struct connection kept = { .role = connection->role };

	(kept.role == ROLE_SERVER ? &kept.local : &kept.remote)->port =
		connection_service(connection)->port;
	if (keeps_peer)
		memcpy(kept.remote.address, connection->remote.address,
		       sizeof(kept.remote.address));
	return kept;
}

static struct peer peer_redact(const struct peer *peer)
{
	return (struct peer){ .ack_delay_us = peer->ack_delay_us,
			      .reason = peer->reason,
			      .nodelay = peer->nodelay };
}

static struct stall stall_redact(const struct stall *stall, struct peer *room)
{
	if (stall->peer)
		*room = peer_redact(stall->peer);
	return (struct stall){
		.min_rtt_us = stall->min_rtt_us,
		.held_by = stall->held_by,
		.released_by = stall->released_by,
		.cause = stall->cause,
		.evidence = stall->evidence,
		.peer = stall->peer ? room : NULL,
		.earlier_stalls = stall->earlier_stalls,
		.followed_by = stall->followed_by,
		.impact = stall->impact,
		.basis = stall->basis,
		.upper_bound = stall->upper_bound,
	};
}

/* Returns the key. The copy of the record points only into `entry`. */
static struct key entry_fill(struct entry *entry, const struct record *record, bool keeps_peer)
{
	const struct suspect *suspect = &record->suspect;
	const struct stall *stall = &record->stall;
	bool is_stall = record->type == RECORD_STALL;
	struct process process = process_redact(
		is_stall ? &stall->writer : &suspect->receiver.process, &entry->workload);
	struct connection connection =
		connection_redact(is_stall ? &stall->connection : &suspect->connection, keeps_peer);
	struct key key = { .type = record->type };

	entry->record = (struct record){ .type = record->type,
					 .time_us = record->time_us - record->time_us % MINUTE_US };
	entry->total_us = is_stall ? stall->held_us : suspect->receiver.ack_delay_us;
	key.subject = findings_subject(&process, connection_service(&connection), connection.role);
	key.step = (int32_t)(log2((double)entry->total_us + 1) * STEPS_IN_OCTAVE);
	if (!is_stall) {
		entry->record.suspect =
			(struct suspect){ .receiver = peer_redact(&suspect->receiver),
					  .connection = connection };
		entry->record.suspect.receiver.process = process;
		return key;
	}
	entry->record.stall = stall_redact(stall, &entry->peer);
	entry->record.stall.writer = process;
	entry->record.stall.connection = connection;
	key.cause = stall->cause;
	key.impact = stall->impact;
	key.upper_bound = stall->upper_bound;
	return key;
}

static void entry_drop(struct digest *digest, struct entry *entry)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's list */
	HASH_DEL(digest->entries, entry);
	free(entry);
}

static void digest_expire(struct digest *digest, int64_t now_us)
{
	struct entry *entry, *next;

	HASH_ITER(hh, digest->entries, entry, next)
	{
		if (now_us - entry->used_us < (int64_t)digest->config.expire_us)
			break;
		entry_drop(digest, entry);
	}
}

static void digest_add(struct digest *digest, const struct record *record)
{
	struct entry *entry = xalloc(sizeof(*entry)), *like;

	digest_expire(digest, record->time_us);
	entry->key = entry_fill(entry, record, digest->config.label_peer);
	entry->used_us = record->time_us;
	if (HASH_COUNT(digest->entries) < SINGLE_ENTRIES)
		entry->key.serial = ++digest->serial;
	HASH_FIND(hh, digest->entries, &entry->key, sizeof(entry->key), like);
	if (like) {
		entry->record.time_us = like->record.time_us;
		entry->record.repeats = record_count(&like->record) + 1;
		entry->total_us += like->total_us;
		entry_drop(digest, like);
	} else if (HASH_COUNT(digest->entries) == MOST_ENTRIES) {
		entry_drop(digest, digest->entries);
		digest->dropped_us = record->time_us;
	}
	HASH_ADD(hh, digest->entries, key, sizeof(entry->key), entry);
}

static void digest_put(struct sink *sink, const struct record *record)
{
	struct digest *digest = container_of(sink, struct digest, sink);

	if (record->type == RECORD_STALL || record->type == RECORD_SUSPECTED_STALL)
		digest_add(digest, record);
	if (record->type != RECORD_START)
		return;
	digest->began_us = record->time_us;
	digest->start = (struct start){ .schema = SCHEMA_VERSION,
					.version = NAGLEPROBE_VERSION,
					.backend = record->start.backend,
					.scope = "what an agent watches",
					.min_us = record->start.min_us };
}

/* In front of the JSON: leaves out the least of the findings once the page is full. */
struct limit {
	struct sink sink;
	struct sink *json;
	FILE *out;
};

static void limit_put(struct sink *sink, const struct record *record)
{
	struct limit *limit = container_of(sink, struct limit, sink);

	if (record->type != RECORD_FINDING || ftell(limit->out) < ALL_BYTES)
		limit->json->put(limit->json, record);
}

static void entry_send(const struct entry *entry, struct sink *sink)
{
	struct record record = entry->record;
	uint64_t mean_us = (entry->total_us + record_count(&record) / 2) / record_count(&record);

	if (record.type == RECORD_STALL)
		record.stall.held_us = mean_us;
	else
		record.suspect.receiver.ack_delay_us = mean_us;
	sink->put(sink, &record);
}

void digest_write(struct digest *digest, uint64_t lost, FILE *out)
{
	int64_t now_us = wall_clock_us();
	int64_t first_us = MAX(digest->began_us, now_us - (int64_t)digest->config.expire_us);
	struct limit limit = { .sink.put = limit_put, .json = json_sink_new(out), .out = out };
	struct sink *stage = findings_stage_new(&limit.sink, NULL, NULL);
	struct summary summary = { .lost = lost, .cut_short = digest->dropped_us > first_us };
	const struct entry *entry;

	digest_expire(digest, now_us);
	for (entry = digest->entries; entry; entry = entry->hh.next)
		first_us = MIN(first_us, entry->record.time_us);
	stage->put(stage, &(struct record){ .type = RECORD_START,
					    .time_us = first_us,
					    .start = digest->start });
	for (entry = digest->entries; entry && ftell(out) < STALLS_BYTES; entry = entry->hh.next) {
		entry_send(entry, stage);
		summary.holds +=
			entry->record.type == RECORD_STALL ? record_count(&entry->record) : 0;
	}
	summary.cut_short |= entry != NULL;
	summary.duration_us = now_us - first_us;
	stage->put(stage, &(struct record){
				  .type = RECORD_SUMMARY, .time_us = now_us, .summary = summary });
	sink_free(stage);
	sink_free(limit.json);
}

static void digest_free(struct sink *sink)
{
	struct digest *digest = container_of(sink, struct digest, sink);

	digest_expire(digest, INT64_MAX);
	free(digest);
}

struct digest *digest_new(const struct metrics_config *config)
{
	struct digest *digest = xalloc(sizeof(*digest));

	digest->sink = (struct sink){ .put = digest_put, .free = digest_free };
	digest->config = *config;
	return digest;
}

struct sink *digest_sink(struct digest *digest)
{
	return &digest->sink;
}

#include "findings/findings.h"

#define HASH_FUNCTION(key, size, hash) ((hash) = hash_words(key, size))
#include <uthash.h>

#include "findings/advice.h"
#include "findings/tally.h"
#include "record/names.h"
#include "record/words.h"

#define MAX_FINDINGS 2048
#define MAX_ACTIVITIES 8192
#define FNV_PRIME 0x100000001b3
#define FNV_START 0xcbf29ce484222325

/* Compared as bytes, so always zeroed first. */
struct key {
	uint64_t workload; /* a hash of its unit and container */
	char host[HOST_SIZE];
	char comm[NAME_SIZE];
	struct endpoint service;    /* every ephemeral port is the first one here */
	uint8_t remote_address[16]; /* only where the culprit is known by nothing else */
	uint8_t role;
	uint8_t group;
	uint8_t harmless;
	uint8_t by_call;
};

struct entry {
	struct key key;
	uint32_t serial;
	struct tally tally;
	UT_hash_handle hh;
};

struct exchanges {
	struct key key;
	uint64_t count;
	uint64_t connections;
	bool late_nodelay;
	uint64_t healthy; /* of those, on connections that never stalled */
	UT_hash_handle hh;
};

struct findings {
	struct entry *entries;
	struct exchanges *exchanges;
	uint64_t traced_us;
	struct entry *ranked[MAX_FINDINGS + 4 * CAUSE_COUNT];
};

/* FNV-1a. Ids are made with it, so it must never change. */
static uint64_t text_hash(uint64_t hash, const char *text)
{
	do
		hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
	while (*text++);
	return hash;
}

struct findings *findings_new(void)
{
	return xalloc(sizeof(struct findings));
}

void findings_free(struct findings *findings)
{
	HASH_DRAIN(findings->entries, entry, tally_clear(&entry->tally));
	HASH_DRAIN(findings->exchanges, exchanges, );
	free(findings);
}

static void key_make(struct key *key, const char *host, const struct process *process,
		     const struct endpoint *service, enum role role)
{
	const struct workload *workload = process->workload;

	memset(key, 0, sizeof(*key));
	if (host)
		memcpy(key->host, host, strnlen(host, sizeof(key->host) - 1));
	memcpy(key->comm, process->comm, strnlen(process->comm, sizeof(key->comm) - 1));
	if (workload)
		key->workload =
			text_hash(text_hash(FNV_START, workload->unit), workload->container_id);
	key->service = *service;
	key->service.port = MIN(service->port, FIRST_EPHEMERAL_PORT);
	key->role = role;
}

uint64_t findings_subject(const struct process *process, const struct endpoint *service,
			  enum role role)
{
	uint64_t hash = FNV_START;
	struct key key;

	key_make(&key, NULL, process, service, role);
	for (size_t i = 0; i < sizeof(key.service.address); i++)
		hash = (hash ^ key.service.address[i]) * FNV_PRIME;
	return text_hash(hash, key.comm) ^ key.workload ^ (key.service.port << 1 | role);
}

static struct entry *entry_find(const struct findings *findings, const struct key *key)
{
	struct entry *entry;

	HASH_FIND(hh, findings->entries, key, sizeof(*key), entry);
	return entry;
}

/* When the table is full, one entry with no service takes the rest of each group. */
static struct entry *entry_use(struct findings *findings, struct key *key)
{
	struct entry *entry = entry_find(findings, key);

	if (!entry && HASH_COUNT(findings->entries) >= MAX_FINDINGS) {
		memset(key, 0, offsetof(struct key, group));
		entry = entry_find(findings, key);
	}
	if (entry)
		return entry;
	entry = xalloc(sizeof(*entry));
	memcpy(&entry->key, key, sizeof(*key));
	entry->serial = HASH_COUNT(findings->entries) + 1;
	HASH_ADD(hh, findings->entries, key, sizeof(*key), entry);
	return entry;
}

/* A wait is recorded at the receiver, but its finding belongs to the sender. */
static struct tally *tally_for(struct findings *findings, const struct record *record,
			       const struct process *process, const struct connection *connection,
			       enum cause cause)
{
	bool reversed = cause_table[cause].counts == COUNTS_WAITS;
	struct tally *tally;
	struct key key;

	key_make(&key, record->host, process, connection_service(connection),
		 (connection->role == ROLE_SERVER) != reversed ? ROLE_SERVER : ROLE_CLIENT);
	key.group = cause_table[cause].group;
	key.harmless = cause == CAUSE_PACKED_STREAM ||
		       (cause < STALL_CAUSES && record->stall.impact == IMPACT_HARMLESS);
	if (cause == CAUSE_SUSPECTED)
		memcpy(key.remote_address, connection->remote.address, sizeof(key.remote_address));
	else if (cause < STALL_CAUSES && record->stall.frames[0])
		memcpy(key.remote_address, connection->local.address, sizeof(key.remote_address));
	if (key.group == CAUSE_ACK_WAIT) /* a wait does not name its sender's */
		key.workload = 0;
	key.by_call = record->via != NULL;
	tally = &entry_use(findings, &key)->tally;
	if (record->via && !tally->via)
		tally->via = xcopy(record->via, sizeof(*record->via));
	for (size_t i = 0; record->via && i < record->via->count; i++)
		if (!strcmp(tally->via->hops[i].comm, record->via->hops[i].comm))
			tally->via->hops[i].other_clients |= record->via->hops[i].other_clients;
	return tally;
}

static void add_request(struct findings *findings, const struct record *record)
{
	const struct request *request = &record->request;
	struct entry *entry;
	struct key key;

	key_make(&key, record->host, &request->process, &request->service, ROLE_CLIENT);
	key.group = cause_table[request->cause].group;
	key.by_call = record->via != NULL;
	entry = entry_find(findings, &key);
	if (entry)
		delay_sums_add(&entry->tally.delays, request);
}

static void add_traffic(struct findings *findings, const struct record *record)
{
	const struct traffic *traffic = &record->traffic;
	enum cause cause = advice_traffic_cause(&traffic->counts);

	if (cause != CAUSE_OTHER)
		tally_add_traffic(
			tally_for(findings, record, &traffic->writer, &traffic->connection, cause),
			traffic);
}

static struct exchanges *exchanges_find(const struct findings *findings, const struct key *key)
{
	struct exchanges *exchanges;

	HASH_FIND(hh, findings->exchanges, key, sizeof(*key), exchanges);
	return exchanges;
}

static void add_activity(struct findings *findings, const struct record *record)
{
	const struct activity *activity = &record->activity;
	struct exchanges fresh = {}, *exchanges;

	key_make(&fresh.key, record->host, &activity->process, &activity->service, activity->role);
	exchanges = exchanges_find(findings, &fresh.key);
	if (!exchanges && HASH_COUNT(findings->exchanges) < MAX_ACTIVITIES) {
		exchanges = xcopy(&fresh, sizeof(fresh));
		HASH_ADD(hh, findings->exchanges, key, sizeof(fresh.key), exchanges);
	}
	if (!exchanges)
		return;
	exchanges->count += activity->exchanges;
	exchanges->connections += activity->connections;
	exchanges->late_nodelay |= activity->nodelay && !activity->healthy;
	exchanges->healthy += activity->healthy ? activity->exchanges : 0;
}

void findings_add(struct findings *findings, const struct record *record)
{
	const struct suspect *suspect = &record->suspect;
	const struct stall *stall = &record->stall;

	switch (record->type) {
	case RECORD_STALL:
		tally_add_stall(tally_for(findings, record, &stall->writer, &stall->connection,
					  stall->cause),
				stall, record_count(record));
		break;
	case RECORD_SUSPECTED_STALL:
	case RECORD_ACK_WAIT:
		tally_add_wait(tally_for(findings, record, &suspect->sender, &suspect->connection,
					 record->type == RECORD_ACK_WAIT ? CAUSE_ACK_WAIT
									 : CAUSE_SUSPECTED),
			       suspect, record_count(record));
		break;
	case RECORD_TRAFFIC:
		add_traffic(findings, record);
		break;
	case RECORD_REQUEST:
		add_request(findings, record);
		break;
	case RECORD_ACTIVITY:
		add_activity(findings, record);
		break;
	default:
		break;
	}
}

/* Stalls that blocked, those that may have, waits, waste, and last what is as it should be. */
static int entry_order(const struct entry *entry)
{
	if (entry->key.harmless)
		return IMPACT_COUNT + CAUSE_COUNT;
	return entry->key.group < STALL_CAUSES ? (int)tally_impact(&entry->tally)
					       : IMPACT_COUNT + entry->key.group;
}

static int entry_compare(const void *left, const void *right)
{
	const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
	uint64_t size_a = a->tally.durations.total + a->tally.traffic.writes;
	uint64_t size_b = b->tally.durations.total + b->tally.traffic.writes;

	if (entry_order(a) != entry_order(b))
		return entry_order(a) - entry_order(b);
	if (size_a != size_b)
		return size_a > size_b ? -1 : 1;
	return a->serial < b->serial ? -1 : 1;
}

/* Whether other holds of the same kind, by the same program and service, were not harmless. */
static bool has_harmful_twin(const struct findings *findings, const struct entry *entry)
{
	struct key key;

	memcpy(&key, &entry->key, sizeof(key));
	key.harmless = false;
	return entry->key.harmless && entry_find(findings, &key);
}

size_t findings_rank(struct findings *findings, uint64_t traced_us)
{
	size_t count = 0;

	for (struct entry *entry = findings->entries; entry; entry = entry->hh.next)
		if (tally_is_telling(&entry->tally, entry->key.group) &&
		    (entry->tally.durations.count || !has_harmful_twin(findings, entry)))
			findings->ranked[count++] = entry;
	qsort(findings->ranked, count, sizeof(struct entry *), entry_compare);
	findings->traced_us = traced_us;
	return count;
}

static uint64_t exchanges_at(const struct findings *findings, const struct finding *finding,
			     const struct process *process, enum role role)
{
	const struct exchanges *exchanges;
	struct key key;
	uint64_t own;

	key_make(&key, finding->host, process, &finding->service, role);
	exchanges = exchanges_find(findings, &key);
	own = exchanges ? exchanges->count - (finding->stalls ? exchanges->healthy : 0) : 0;
	return own >= finding->stalled_exchanges ? own : 0;
}

static bool got_nodelay_later(const struct findings *findings, const struct finding *finding)
{
	const struct exchanges *exchanges;
	struct key key;

	key_make(&key, finding->host, &finding->process, &finding->service, finding->role);
	exchanges = exchanges_find(findings, &key);
	return exchanges && exchanges->late_nodelay;
}

/* Under -p the target may be the peer, whose end is the one that is counted from the start. */
static uint64_t exchanges_of(const struct findings *findings, const struct finding *finding)
{
	uint64_t own = exchanges_at(findings, finding, &finding->process, finding->role);
	uint64_t peers =
		*finding->peer.process.comm
			? exchanges_at(findings, finding, &finding->peer.process,
				       finding->role == ROLE_CLIENT ? ROLE_SERVER : ROLE_CLIENT)
			: 0;

	return finding->role == ROLE_SERVER ? MAX(own, peers) : own ?: peers;
}

/*
 * All that its program served at that port, at any address. A handshake or a "100 Continue" is a
 * turn too, so turns are known to be requests only if each had its own connection, or was delayed.
 */
static uint64_t requests_served(const struct findings *findings, const struct finding *finding)
{
	uint64_t count = 0, connections = 0;
	struct key key;

	key_make(&key, finding->host, &finding->process,
		 &(struct endpoint){ .port = finding->delayed.port }, ROLE_SERVER);
	for (const struct exchanges *each = findings->exchanges; each; each = each->hh.next) {
		memcpy(key.service.address, each->key.service.address, sizeof(key.service.address));
		/* NOLINTNEXTLINE(*-suspicious-memory-comparison): key_make() clears the padding */
		if (!memcmp(&key, &each->key, sizeof(key))) {
			count += each->count;
			connections += each->connections;
		}
	}
	return count == finding->delayed.requests ||
			       (count > finding->delayed.requests && count == connections)
		       ? count
		       : 0;
}

/* As with an id, by nothing that differs from run to run. A capture's lack of a name fits any. */
static bool key_is_like(const struct key *key, const char *comm, uint16_t port, bool serves)
{
	return (!*comm || !*key->comm || !strcmp(key->comm, comm)) &&
	       key->service.port == MIN(port, FIRST_EPHEMERAL_PORT) &&
	       (key->role == ROLE_SERVER) == serves;
}

bool findings_saw_traffic(const struct findings *findings, const struct finding *other,
			  uint64_t *exchanges)
{
	const char *comm = other->process.comm, *peer = other->peer.process.comm;
	bool serves = other->role == ROLE_SERVER, sent = false;
	uint16_t port = other->service.port;
	uint64_t own = 0, peers = 0;

	for (const struct exchanges *each = findings->exchanges; each; each = each->hh.next) {
		if (key_is_like(&each->key, comm, port, serves)) {
			sent = true;
			own += each->count;
		} else if (*peer && key_is_like(&each->key, peer, port, !serves)) {
			peers += each->count;
		}
	}
	for (const struct entry *entry = findings->entries; entry; entry = entry->hh.next)
		sent |= key_is_like(&entry->key, comm, port, serves);
	*exchanges = sent ? own : peers;
	/* Under -p only the peer may have been counted. A second turn shows it was answered. */
	return sent || peers > 1;
}

/* Hosts, addresses and containers differ from run to run, and so play no part. */
static void id_write(const struct key *key, char id[FINDING_ID_SIZE])
{
	const char *rest = FORMAT("%s %u %s%s", role_names[key->role], key->service.port,
				  cause_names[key->group], key->harmless ? " harmless" : "");

	snprintf(id, FINDING_ID_SIZE, "%016" PRIx64,
		 text_hash(text_hash(FNV_START, key->comm), rest));
}

void findings_get(const struct findings *findings, size_t rank, struct finding *finding)
{
	const struct entry *entry = findings->ranked[rank];

	*finding = (struct finding){
		.serial = entry->serial,
		.host = *entry->key.host ? entry->key.host : NULL,
		.role = entry->key.role,
		.cause = entry->key.group,
	};
	id_write(&entry->key, finding->id);
	tally_report(&entry->tally, finding);
	if (findings->traced_us)
		finding->share = (double)finding->stalled_us / (double)findings->traced_us;
	if (!entry->key.service.port) {
		finding->service = (struct endpoint){};
		finding->process = (struct process){};
		finding->peer = (struct peer){};
	}
	snprintf(finding->target, HOST_SIZE, "%s",
		 words_lasting_unit(finding->process.workload) ?: "");
	finding->exchanges = exchanges_of(findings, finding);
	/* Stalls that were tied to no request may have held up others. A few are just the last. */
	if (finding->delayed.requests &&
	    delay_sums_stalls(entry->tally.delays) * 10 >= finding->stalls * 9)
		finding->delayed.of = requests_served(findings, finding);
	finding->late_nodelay = got_nodelay_later(findings, finding);
	setting_choose(finding);
	advice_choose(finding, has_harmful_twin(findings, entry));
}

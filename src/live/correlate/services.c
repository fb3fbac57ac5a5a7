#include "live/correlate/sums.h"

#include "util/spread.h"

#define MOST_SERVICES 4096

struct services {
	struct service_key {
		char comm[NP_COMM_LEN];
		struct endpoint service;
		uint16_t accepted;
	} key;
	char server[NP_COMM_LEN];
	uint64_t exchanges, answered, total_ns, latest_ns;
	uint64_t parts_ns[PART_COUNT];
	bool leaves;
	struct spread slow, quick; /* all of the first, and a sample of the second */
	UT_hash_handle hh;
};

/* NULL if there is no room for it. */
static struct services *entry_use(struct services **table, const struct np_header *head,
				  const struct np_tuple *tuple, const char comm[NP_COMM_LEN])
{
	struct connection connection = connection_of(tuple, head->id);
	struct service_key key = { .service = *connection_service(&connection),
				   .accepted = tuple->accepted };
	struct services *entry;

	memcpy(key.comm, comm, strnlen(comm, NP_COMM_LEN - 1));
	HASH_FIND(hh, *table, &key, sizeof(key), entry);
	if (!entry && HASH_COUNT(*table) < MOST_SERVICES) {
		entry = xcopy(&(struct services){ .key = key }, sizeof(*entry));
		HASH_ADD(hh, *table, key, sizeof(key), entry);
	}
	if (entry)
		entry->latest_ns = head->time_ns;
	return entry;
}

void services_add_traffic(struct services **table, const struct np_traffic_event *event)
{
	struct services *entry =
		event->traffic.exchanges && !(event->traffic.flags & NP_TRAFFIC_MIRROR)
			? entry_use(table, &event->head, &event->tuple, event->writer.comm)
			: NULL;

	if (entry) {
		entry->exchanges += event->traffic.exchanges;
		entry->answered += event->traffic.answered;
		entry->total_ns += event->traffic.total_ns;
		entry->parts_ns[PART_HELD] += event->traffic.held_ns;
		entry->parts_ns[NP_WAIT_ZERO_WINDOW] += NS(event->traffic.window_us);
		entry->leaves |= event->traffic.flags & NP_TRAFFIC_LEAVES;
	}
}

void services_add_sample(struct services **table, const struct np_exchange_event *event)
{
	struct services *entry = entry_use(table, &event->head, &event->tuple, event->writer.comm);

	if (entry)
		spread_add(event->took_ns >= NS(SLOW_EXCHANGE_US) ? &entry->slow : &entry->quick,
			   MAX(event->took_ns / 1000, 1), event->head.seq);
}

/* A server's wait is its client's, where the trace has that. Windows are in the sockets' totals. */
void services_add_wait(struct services **table, const struct np_wait_event *event)
{
	bool is_peers = event->tuple.accepted && *event->peer;
	struct services *entry = event->kind == NP_WAIT_ZERO_WINDOW
					 ? NULL
					 : entry_use(table, &event->head,
						     is_peers ? &event->peer_tuple : &event->tuple,
						     is_peers ? event->peer : event->process.comm);

	if (entry)
		entry->parts_ns[event->kind] += event->waited_ns;
}

void services_add_hop(struct services **table, const struct np_hop_event *event)
{
	struct services *entry = entry_use(table, &event->head, &event->tuple, event->caller);

	if (entry)
		memcpy(entry->server, event->callee, NP_COMM_LEN);
}

static uint64_t median_of(const struct services *entry)
{
	uint64_t quick = entry->answered - MIN(entry->slow.count, entry->answered);
	uint64_t middle = (entry->answered + 1) / 2;

	if (!middle)
		return 0;
	if (!quick || middle > quick)
		return spread_percentile(&entry->slow,
					 100 * (middle - quick - 1) / entry->slow.count + 1);
	/* The sample can miss a quiet service beside a busy one. */
	return spread_percentile(&entry->quick, 100 * (middle - 1) / quick + 1)
		       ?: (entry->total_ns / 1000 -
			   MIN(entry->slow.total, entry->total_ns / 1000)) /
					  quick +
				  1;
}

static void entry_send(const struct services *entry, const struct emitter *emitter,
		       bool counts_are_whole)
{
	struct service service = { .service = entry->key.service,
				   .role = entry->key.accepted ? ROLE_SERVER : ROLE_CLIENT,
				   .exchanges = counts_are_whole ? entry->exchanges : 0,
				   .median_us = counts_are_whole ? median_of(entry) : 0,
				   .leaves_host = entry->leaves && !*entry->server };

	text_from_bytes(entry->key.comm, NP_COMM_LEN - 1, service.comm, NAME_SIZE);
	text_from_bytes(entry->server, NP_COMM_LEN - 1, service.server, NAME_SIZE);
	for (int part = 0; part < PART_COUNT; part++)
		service.waited_us += service.parts_us[part] = entry->parts_ns[part] / 1000;
	if (counts_are_whole)
		service.total_us = MAX(entry->total_ns / 1000 + service.parts_us[NP_WAIT_CONNECT],
				       service.waited_us);
	if (entry->exchanges || service.parts_us[NP_WAIT_CONNECT] || *service.server)
		emit_record(emitter, &(struct record){ RECORD_SERVICE, .service = service },
			    entry->latest_ns);
}

void services_flush(struct services **table, const struct emitter *emitter, bool counts_are_whole)
{
	for (const struct services *entry = *table; entry && emitter; entry = entry->hh.next)
		entry_send(entry, emitter, counts_are_whole);
	HASH_DRAIN(*table, entry, spread_clear(&entry->slow); spread_clear(&entry->quick));
}

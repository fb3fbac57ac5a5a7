#include "live/correlate/services.h"

#include <stdlib.h>
#include <string.h>

#include "util/spread.h"
#include "util/text.h"
#include "util/util.h"

#define MOST_SERVICES 1024

struct services {
	struct service_key {
		char comm[NP_COMM_LEN];
		struct endpoint service;
		uint16_t accepted;
	} key;
	char server[NP_COMM_LEN];
	uint64_t exchanges, latest_ns;
	bool leaves;
	struct spread slow;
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
		event->traffic.exchanges && !(event->traffic.flags & NP_TRAFFIC_SERVED)
			? entry_use(table, &event->head, &event->tuple, event->writer.comm)
			: NULL;

	if (entry) {
		entry->exchanges += event->traffic.exchanges;
		entry->leaves |= event->traffic.flags & NP_TRAFFIC_LEAVES;
	}
}

void services_add_slow(struct services **table, const struct np_exchange_event *event)
{
	struct services *entry = entry_use(table, &event->head, &event->tuple, event->writer.comm);

	if (entry && event->took_ns >= NS(SLOW_EXCHANGE_US))
		spread_add(&entry->slow, event->took_ns / 1000, 1);
}

void services_add_hop(struct services **table, const struct np_hop_event *event)
{
	struct services *entry = entry_use(table, &event->head, &event->tuple, event->caller);

	if (entry)
		memcpy(entry->server, event->callee, NP_COMM_LEN);
}

/* The quick ones were only counted, and all lie below the slow. */
static uint64_t median_of(const struct services *entry)
{
	uint64_t slow = entry->slow.count, middle = entry->exchanges / 2 + 1;

	if (slow < middle || slow > entry->exchanges)
		return 0;
	return spread_percentile(&entry->slow, (100 * (slow - middle + 1) + slow - 1) / slow);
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
	if (service.median_us || service.leaves_host || *service.server)
		emit_record(emitter, &(struct record){ RECORD_SERVICE, .service = service },
			    entry->latest_ns);
}

void services_flush(struct services **table, const struct emitter *emitter, bool counts_are_whole)
{
	for (const struct services *entry = *table; entry && emitter; entry = entry->hh.next)
		entry_send(entry, emitter, counts_are_whole);
	HASH_DRAIN(*table, entry, spread_clear(&entry->slow));
}

#include "live/correlate/sums.h"

#define MOST_ENTRIES 1024

struct activities {
	struct {
		uint8_t address[16];
		uint32_t pid;
		uint16_t port;
		uint8_t accepted;
		uint8_t stalled;
	} key;
	struct np_traffic_event sum;
	uint64_t connections;
	UT_hash_handle hh;
};

void activities_add(struct activities **table, const struct emitter *emitter,
		    const struct np_traffic_event *event)
{
	const struct np_tuple *tuple = &event->tuple;
	struct activities fresh = { .sum = *event, .connections = 1 }, *entry;

	memcpy(fresh.key.address, tuple->accepted ? tuple->local : tuple->remote,
	       sizeof(fresh.key.address));
	fresh.key.pid = event->writer.pid;
	fresh.key.port = tuple->accepted ? tuple->local_port : tuple->remote_port;
	fresh.key.accepted = tuple->accepted;
	fresh.key.stalled = event->traffic.stalled;
	HASH_FIND(hh, *table, &fresh.key, sizeof(fresh.key), entry);
	if (entry && entry->sum.traffic.exchanges < UINT32_MAX - event->traffic.exchanges) {
		entry->sum.traffic.exchanges += event->traffic.exchanges;
		entry->connections++;
		entry->sum.head.time_ns = event->head.time_ns;
		return;
	}
	if (entry || HASH_COUNT(*table) == MOST_ENTRIES)
		activities_flush(table, emitter);
	entry = xcopy(&fresh, sizeof(fresh));
	HASH_ADD(hh, *table, key, sizeof(entry->key), entry);
}

void activities_flush(struct activities **table, const struct emitter *emitter)
{
	HASH_DRAIN(*table, entry,
		   if (emitter) emit_activity(emitter, &entry->sum, entry->connections));
}

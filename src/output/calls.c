#include "output/calls.h"

#include <uthash.h>

#include "record/names.h"

#define MOST_CALLS 8192
#define LEAST_SHARE 20 /* a smaller part of a row's time is not worth its words */
#define ADD(text, ...) text_append(text, PHRASE_SIZE, __VA_ARGS__)

struct calls {
	struct call_key {
		char host[HOST_SIZE], comm[NAME_SIZE];
		struct endpoint service;
		uint16_t role;
	} key;
	struct service sum;
	uint64_t most_exchanges;
	/* From the waits' own records, which are all that a trace of no process has. */
	uint64_t waits_us[PART_COUNT], syns;
	bool listener_full;
	UT_hash_handle hh;
};

/* NULL if there is no room for it. */
static struct calls *call_use(struct calls **calls, const struct record *record, const char *comm,
			      const struct endpoint *service, enum role role)
{
	struct call_key key = { .service = *service, .role = role };
	struct calls *call;

	text_append(key.host, HOST_SIZE, "%s", record->host ?: "");
	text_append(key.comm, NAME_SIZE, "%s", comm);
	HASH_FIND(hh, *calls, &key, sizeof(key), call);
	if (!call && HASH_COUNT(*calls) < MOST_CALLS) {
		call = xcopy(&(struct calls){ .key = key }, sizeof(*call));
		HASH_ADD(hh, *calls, key, sizeof(key), call);
	}
	return call;
}

/* Medians can't be added, so of several runs it is the busiest that speaks. */
static void service_add(struct calls *call, const struct service *service)
{
	if (service->exchanges >= call->most_exchanges) {
		call->most_exchanges = service->exchanges;
		call->sum.median_us = service->median_us;
		call->sum.leaves_host = service->leaves_host;
		memcpy(call->sum.server, service->server, NAME_SIZE);
	}
	call->sum.exchanges += service->exchanges;
	call->sum.total_us += service->total_us;
	for (int part = 0; part < PART_COUNT; part++)
		call->sum.parts_us[part] += service->parts_us[part];
}

void calls_add(struct calls **calls, const struct record *record)
{
	const struct other_wait *wait = &record->other_wait;
	const struct service *service = &record->service;
	struct calls *call;

	if (record->type == RECORD_SERVICE &&
	    (call = call_use(calls, record, service->comm, &service->service, service->role)))
		service_add(call, service);
	if (record->type != RECORD_OTHER_WAIT ||
	    !(call = call_use(calls, record, wait->process.comm,
			      connection_service(&wait->connection), wait->connection.role)))
		return;
	call->waits_us[wait->kind] += wait->waited_us;
	call->syns += wait->kind == NP_WAIT_CONNECT ? wait->retransmits + wait->unanswered : 0;
	call->listener_full |= wait->listener_full;
}

void calls_free(struct calls **calls)
{
	HASH_DRAIN(*calls, call, );
}

static uint64_t part_of(const struct calls *call, int part)
{
	return call->sum.parts_us[part] ?: call->waits_us[part];
}

static uint64_t size_of(const struct calls *call)
{
	uint64_t parts_us = 0;

	for (int part = 0; part < PART_COUNT; part++)
		parts_us += part_of(call, part);
	return MAX(parts_us, call->sum.total_us);
}

static int call_compare(const struct calls *a, const struct calls *b)
{
	uint64_t one = size_of(a) ?: a->sum.exchanges * a->sum.median_us;
	uint64_t other = size_of(b) ?: b->sum.exchanges * b->sum.median_us;

	return (one < other) - (one > other);
}

static void say_who(const struct calls *call, char who[PHRASE_SIZE])
{
	char service[ENDPOINT_SIZE];

	endpoint_format(&call->key.service, service);
	ADD(who, "%s%s%s%s", call->key.role == ROLE_SERVER ? "clients > " : "",
	    *call->key.comm ? call->key.comm : "a process", *call->key.host ? " on " : "",
	    call->key.host);
	if (call->key.role == ROLE_SERVER)
		ADD(who, " at %s", service);
	else
		ADD(who, " > %s%s%s%s", call->sum.server, *call->sum.server ? " at " : "", service,
		    call->sum.leaves_host ? ", another host" : "");
}

static void say_parts(const struct calls *call, struct call_row *row)
{
	static const char *const names[PART_COUNT] = {
		[NP_WAIT_RETRANSMIT] = "until sent again",
		[NP_WAIT_ZERO_WINDOW] = "in closed windows",
		[NP_WAIT_CONNECT] = "connecting",
		[PART_HELD] = "stalled",
	};
	uint64_t left_us[PART_COUNT];

	for (int part = 0; part < PART_COUNT; part++)
		left_us[part] = row->parts_us[part] = part_of(call, part);
	for (int told = 0; told < PART_COUNT; told++) {
		int most = 0;

		for (int part = 1; part < PART_COUNT; part++)
			most = left_us[part] > left_us[most] ? part : most;
		if (left_us[most] >= MAX(row->total_us / LEAST_SHARE, NEGLIGIBLE_US))
			ADD(row->of_which, "%s%s %s", *row->of_which ? "; " : "",
			    DURATION(left_us[most]), names[most]);
		left_us[most] = 0;
	}
	if (call->listener_full)
		ADD(row->of_which, "%sthe listener's backlog was full", *row->of_which ? "; " : "");
	else if (call->syns)
		ADD(row->of_which, "%s%" PRIu64 " SYN%s got no answer", *row->of_which ? "; " : "",
		    call->syns, words_plural(call->syns));
}

size_t calls_rank(struct calls **calls, struct call_row rows[CALL_ROWS])
{
	struct call_row *row = rows;

	HASH_SORT(*calls, call_compare);
	for (const struct calls *call = *calls; call && row < rows + CALL_ROWS;
	     call = call->hh.next, row++) {
		*row = (struct call_row){
			.exchanges = "-", .median = "-", .total = "-", .total_us = size_of(call)
		};
		say_who(call, row->who);
		say_parts(call, row);
		if (call->sum.exchanges)
			snprintf(row->exchanges, DURATION_SIZE, "%" PRIu64, call->sum.exchanges);
		if (call->sum.median_us)
			words_duration(call->sum.median_us, row->median);
		if (call->sum.total_us)
			words_duration(row->total_us, row->total);
	}
	return HASH_COUNT(*calls);
}

#include "output/leads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

#include "output/template.h"
#include "record/names.h"
#include "record/words.h"
#include "util/util.h"

#define MOST_LEADS 4096
#define MOST_TOLD 5

#define LOSS_LEAD                                                                                  \
	"Packets are being lost on the way there: look at the drop counters of the links "         \
	"and firewalls between"
#define WINDOW_LEAD "The receiver was not reading: look at what keeps it busy"
#define SYN_LEAD                                                                                   \
	"The first SYN got no answer: look at the firewalls between, and at "                      \
	"'nstat TcpExtListenOverflows' on the server"
#define QUEUE_LEAD                                                                                 \
	"The listener's queue was full, so it dropped the SYN: look at why the server is "         \
	"slow to accept, and at its backlog"

/* The first are the kinds of other waits. */
enum lead_kind { LEAD_FULL_LISTENER = NP_WAIT_KINDS, LEAD_SLOW, LEAD_LEAVES, LEAD_FOLLOWED };

struct leads {
	struct lead_key {
		char host[HOST_SIZE], comm[NAME_SIZE];
		struct endpoint service;
		uint8_t role, kind;
	} key;
	char server[NAME_SIZE];
	uint64_t count;
	uint64_t us; /* in all, or of a slow service the median */
	UT_hash_handle hh;
};

/* NULL if there is no room for it. */
static struct leads *lead_use(struct leads **leads, const struct record *record, const char *comm,
			      const struct endpoint *service, enum role role, int kind)
{
	struct lead_key key = { .service = *service, .role = role, .kind = kind };
	struct leads *lead;

	text_append(key.host, HOST_SIZE, "%s", record->host ?: "");
	text_append(key.comm, NAME_SIZE, "%s", comm);
	HASH_FIND(hh, *leads, &key, sizeof(key), lead);
	if (!lead && HASH_COUNT(*leads) < MOST_LEADS) {
		lead = xcopy(&(struct leads){ .key = key }, sizeof(*lead));
		HASH_ADD(hh, *leads, key, sizeof(key), lead);
	}
	return lead;
}

/* Medians can't be added, so of several runs it is the longest that speaks. */
static void service_add(struct leads **leads, const struct record *record, enum lead_kind kind)
{
	const struct service *service = &record->service;
	struct leads *lead =
		lead_use(leads, record, service->comm, &service->service, service->role, kind);

	if (lead && service->exchanges >= lead->count) {
		lead->count = service->exchanges;
		lead->us = service->median_us;
		memcpy(lead->server, service->server, NAME_SIZE);
	}
}

void leads_add(struct leads **leads, const struct record *record)
{
	const struct other_wait *wait = &record->other_wait;
	struct leads *lead;

	if (record->type == RECORD_SERVICE && record->service.median_us)
		service_add(leads, record, LEAD_SLOW);
	else if (record->type == RECORD_SERVICE && *record->service.server)
		service_add(leads, record, LEAD_FOLLOWED);
	if (record->type == RECORD_SERVICE && record->service.leaves_host)
		service_add(leads, record, LEAD_LEAVES);
	if (record->type != RECORD_OTHER_WAIT)
		return;
	lead = lead_use(leads, record, wait->process.comm, connection_service(&wait->connection),
			wait->connection.role,
			wait->listener_full ? LEAD_FULL_LISTENER : (int)wait->kind);
	if (lead) {
		lead->count++;
		lead->us += wait->waited_us;
	}
}

void leads_free(struct leads **leads)
{
	HASH_DRAIN(*leads, lead, );
}

static void say_who(const struct leads *lead, char line[SENTENCE_SIZE])
{
	char service[ENDPOINT_SIZE];

	endpoint_format(&lead->key.service, service);
	SAY(line, "%s%s%s", *lead->key.comm ? lead->key.comm : "a process",
	    *lead->key.host ? " on " : "", lead->key.host);
	if (lead->key.role == ROLE_SERVER)
		SAY(line, " at %s > its clients", service);
	else
		SAY(line, " > %s%s%s", lead->server, *lead->server ? " at " : "", service);
}

static void say_lead(const struct leads *lead, char line[SENTENCE_SIZE])
{
	static const char *const waits[][2] = {
		[NP_WAIT_RETRANSMIT] = { "retransmission", LOSS_LEAD },
		[NP_WAIT_ZERO_WINDOW] = { "closed window", WINDOW_LEAD },
		[NP_WAIT_CONNECT] = { "slow connect", SYN_LEAD },
		[LEAD_FULL_LISTENER] = { "slow connect", QUEUE_LEAD },
	};
	char time[DURATION_SIZE];

	say_who(lead, line);
	words_duration(lead->us, time);
	if (lead->key.kind < LEAD_SLOW)
		SAY(line, ": %" PRIu64 " %s%s, %s%s. %s", lead->count, waits[lead->key.kind][0],
		    words_plural(lead->count), time, lead->count > 1 ? " in all" : "",
		    waits[lead->key.kind][1]);
	else if (lead->count)
		SAY(line, ": %" PRIu64 " exchange%s", lead->count, words_plural(lead->count));
	if (lead->key.kind >= LEAD_SLOW && lead->us)
		SAY(line, ", median %s", time);
	if (lead->key.kind == LEAD_SLOW)
		SAY(line, ", spent %s",
		    lead->key.role == ROLE_SERVER ? "before this server began to answer"
						  : "at the peer or on the path");
}

/* Tells the worst of the kinds from `first` to `last`. */
static void kinds_tell(const struct leads *leads, int first, int last, const char *heading,
		       lead_fn *tell, void *context)
{
	char line[SENTENCE_SIZE];
	size_t count = 0;

	for (const struct leads *lead = leads; lead; lead = lead->hh.next) {
		if (lead->key.kind < first || lead->key.kind > last || count++ >= MOST_TOLD)
			continue;
		if (count == 1)
			tell(context, false, heading);
		*line = '\0';
		say_lead(lead, line);
		tell(context, true, line);
	}
	if (count > MOST_TOLD) {
		snprintf(line, sizeof(line), "and %zu more, which --json has", count - MOST_TOLD);
		tell(context, true, line);
	}
}

static int lead_compare(const struct leads *a, const struct leads *b)
{
	return a->us != b->us ? (a->us < b->us) - (a->us > b->us)
			      : (a->count < b->count) - (a->count > b->count);
}

void leads_tell(struct leads **leads, const struct summary *summary, lead_fn *tell, void *context)
{
	bool has_stalls = summary->stalls > summary->harmless_stalls || summary->suspected_stalls;
	char heading[SENTENCE_SIZE] = "";

	HASH_SORT(*leads, lead_compare);
	if (has_stalls || summary->lost || summary->cut_short)
		SAY(heading, "TCP %swaited for other reasons:", has_stalls ? "also " : "");
	else if (summary->exchanges)
		SAY(heading,
		    "Nagle held nothing up in %" PRIu64
		    " exchange%s, but TCP waited for other reasons:",
		    summary->exchanges, words_plural(summary->exchanges));
	else
		SAY(heading, "Nagle held nothing up, but TCP waited for other reasons:");
	kinds_tell(*leads, 0, LEAD_FULL_LISTENER, heading, tell, context);
	if (!has_stalls && !summary->other_waits) {
		kinds_tell(*leads, LEAD_FOLLOWED, LEAD_FOLLOWED,
			   "The trace followed these calls:", tell, context);
		kinds_tell(*leads, LEAD_SLOW, LEAD_SLOW, "These were slow all the same:", tell,
			   context);
	}
	kinds_tell(*leads, LEAD_LEAVES, LEAD_LEAVES,
		   "These calls leave this host; to follow them, trace there:", tell, context);
}

const char *leads_ruled_out(const struct summary *summary, char text[SENTENCE_SIZE])
{
	uint64_t count = summary->exchanges ?: summary->writes;

	*text = '\0';
	if (count && summary->saw_other_waits && !summary->other_waits && !summary->stalls &&
	    !summary->suspected_stalls && !summary->lost && !summary->cut_short &&
	    !summary->unsupported)
		SAY(text,
		    " Over %" PRIu64 " %s%s, that rules out waits for Nagle, corks, lost segments, "
		    "closed windows and repeated SYNs in what the traced ends sent.",
		    count, summary->exchanges ? "exchange" : "write", words_plural(count));
	return text;
}

#include "live/correlate/correlate.h"

#include "live/correlate/sums.h"

#define MAX_PENDING 8192
#define STACK_SAMPLES 1024
#define READERS 64
#define CONNECTIONS 4096

struct pending {
	struct pending *next;
	uint64_t deadline_ns;
	enum { PENDING_INCIDENT, PENDING_MODE, PENDING_TRAFFIC, PENDING_REQUEST } kind;
	union {
		struct incident incident;
		struct {
			struct np_step_event step;
			struct ack_change change;
		} mode;
		struct np_traffic_event traffic;
		struct np_exchange_event request; /* waits its turn behind its stalls */
	};
};

struct sample {
	struct position position;
	bool previous;
	struct stack *stack;
};

/* A process read data that had waited for a delayed ACK. */
struct reading {
	uint32_t pid;
	uint64_t time_ns;
};

struct correlator {
	struct emitter emitter;
	struct pending *oldest;
	struct pending **end;
	size_t pending_count;
	struct incident *incidents;
	struct sample samples[STACK_SAMPLES];
	size_t sample_count;
	struct activities *activities;
	struct services *services;
	struct charges *charges;
	uint64_t exchanges;
	struct known {
		struct np_conn_id id;
		struct habits habits;
	} known[CONNECTIONS];
	struct reading readers[READERS]; /* by PID */
};

static struct position position_of_sender(const struct np_header *head)
{
	return (struct position){ head->id, head->seq };
}

static struct position position_of_receiver(const struct np_header *head)
{
	return (struct position){ id_of_peer(head->id), head->seq };
}

static const struct stack *sample_find(const struct correlator *correlator,
				       struct position position, bool previous)
{
	for (size_t i = 0; i < MIN(correlator->sample_count, STACK_SAMPLES); i++) {
		const struct sample *sample = &correlator->samples[i];

		if (sample->previous == previous &&
		    !memcmp(&sample->position, &position, sizeof(position)))
			return sample->stack;
	}
	return NULL;
}

/* One connection can push out another, whose habits are then learnt again. */
static struct habits *habits_of(struct correlator *correlator, struct np_conn_id id)
{
	struct known *known = &correlator->known[(id.send ^ id.recv) % CONNECTIONS];

	if (known->id.send != id.send || known->id.recv != id.recv)
		*known = (struct known){ .id = id };
	return &known->habits;
}

static void incident_conclude(struct correlator *correlator, struct incident *incident)
{
	if (incident->has_hold)
		emit_stall(&correlator->emitter, incident,
			   habits_of(correlator, incident->position.id),
			   sample_find(correlator, incident->position, false),
			   sample_find(correlator, incident->position, true));
	else
		emit_suspect(&correlator->emitter, incident);
	if (incident->hold.hold.flags & NP_HOLD_CHARGED)
		charges_add(&correlator->charges, &incident->hold, incident->cause,
			    incident->impact);
}

static void pending_drop_oldest(struct correlator *correlator)
{
	struct pending *pending = correlator->oldest;

	correlator->oldest = pending->next;
	if (!--correlator->pending_count)
		correlator->end = &correlator->oldest;
	if (pending->kind == PENDING_INCIDENT) {
		if (!pending->incident.is_replaced)
			/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is there */
			HASH_DEL(correlator->incidents, &pending->incident);
		free(pending->incident.round);
		free(pending->incident.first_round);
	}
	free(pending);
}

static void pending_send_oldest(struct correlator *correlator)
{
	struct pending *pending = correlator->oldest;

	if (pending->kind == PENDING_MODE)
		emit_mode(&correlator->emitter, &pending->mode.step, &pending->mode.change);
	else if (pending->kind == PENDING_TRAFFIC)
		emit_traffic(&correlator->emitter, &pending->traffic);
	else if (pending->kind == PENDING_REQUEST)
		charges_settle(correlator->charges, &correlator->emitter, &pending->request);
	else
		incident_conclude(correlator, &pending->incident);
	pending_drop_oldest(correlator);
}

static bool pending_is_complete(const struct correlator *correlator, const struct pending *pending)
{
	struct np_process owner;

	if (pending->kind == PENDING_MODE)
		return timelines_owner(correlator->emitter.timelines, pending->mode.step.head.id,
				       &owner);
	return pending->kind != PENDING_INCIDENT ||
	       (pending->incident.has_hold && pending->incident.has_reader &&
		pending->incident.sequels.data_ns);
}

static struct pending *pending_add(struct correlator *correlator, int kind, uint64_t time_ns,
				   uint32_t rtt_us)
{
	struct pending *pending = xalloc(sizeof(*pending));

	if (correlator->pending_count == MAX_PENDING)
		pending_send_oldest(correlator);
	pending->kind = kind;
	pending->deadline_ns = time_ns + NS(OTHER_END_US) + 2000ULL * MIN(rtt_us, LONGEST_RTT_US);
	*correlator->end = pending;
	correlator->end = &pending->next;
	correlator->pending_count++;
	return pending;
}

static struct incident *incident_find(const struct correlator *correlator, struct position position)
{
	struct incident *incident;

	HASH_FIND(hh, correlator->incidents, &position, sizeof(position), incident);
	return incident;
}

static struct incident *incident_add(struct correlator *correlator, struct position position,
				     uint64_t time_ns, uint32_t rtt_us)
{
	struct incident *incident =
		&pending_add(correlator, PENDING_INCIDENT, time_ns, rtt_us)->incident;
	struct incident *earlier;

	incident->position = position;
	HASH_REPLACE(hh, correlator->incidents, position, sizeof(position), incident, earlier);
	if (earlier)
		earlier->is_replaced = true;
	return incident;
}

static void add_hold(struct correlator *correlator, const struct np_hold_event *event)
{
	struct position position = position_of_sender(&event->head);
	struct incident *incident = incident_find(correlator, position);

	/* The same bytes can be held twice: by Nagle, and then by a cork. */
	if (!incident || incident->has_hold)
		incident =
			incident_add(correlator, position, event->head.time_ns, event->min_rtt_us);
	incident->has_hold = true;
	incident->hold = *event;
	if (correlator->emitter.config.explain) {
		incident->round = timelines_peer_steps(correlator->emitter.timelines, event);
		incident->first_round = timelines_first_round(correlator->emitter.timelines, event);
	}
}

static void add_resume(struct correlator *correlator, const struct np_resume_event *event)
{
	struct reading *reader = &correlator->readers[event->sender_pid % READERS];
	struct position position = position_of_receiver(&event->head);
	struct incident *incident = incident_find(correlator, position);

	if (!incident)
		incident =
			incident_add(correlator, position, event->head.time_ns, event->min_rtt_us);
	else if (incident->has_resume && incident->resume.timer_ns)
		return;
	incident->has_resume = true;
	incident->resume = *event;
	incident->relayed =
		reader->pid == event->sender_pid &&
		event->head.time_ns - reader->time_ns < NS(RELAY_US) + event->min_rtt_us * 1000ULL;
}

static void add_reader(struct correlator *correlator, const struct np_reader_event *event)
{
	struct incident *incident = incident_find(correlator, position_of_receiver(&event->head));
	struct reading *reader = &correlator->readers[event->reader.pid % READERS];

	reader->pid = event->reader.pid;
	reader->time_ns = event->head.time_ns;
	if (!incident)
		return;
	incident->has_reader = true;
	incident->reader = event->reader;
	incident->read_ns = event->head.time_ns;
}

static void add_sequel(struct correlator *correlator, const struct np_sequel_event *event)
{
	struct incident *incident = incident_find(correlator, position_of_sender(&event->head));
	struct sequels *sequels = incident ? &incident->sequels : NULL;

	if (!sequels)
		return;
	if (event->kinds & NP_SEQUEL_WRITE)
		sequels->write_ns = event->head.time_ns;
	if (event->kinds & NP_SEQUEL_CLOSE)
		sequels->close_ns = event->head.time_ns;
	if (event->kinds & NP_SEQUEL_DATA) {
		sequels->data_ns = event->head.time_ns;
		sequels->asleep = event->flags & NP_HOLD_ASLEEP;
		sequels->in_loop = event->flags & NP_SEQUEL_IN_LOOP;
	}
	if ((event->kinds & NP_SEQUEL_ACK) && !sequels->ack_ns) {
		sequels->ack_ns = event->head.time_ns;
		sequels->loss = event->flags & NP_HOLD_LOSS;
	}
}

static void add_traffic(struct correlator *correlator, const struct np_traffic_event *event)
{
	if (event->traffic.exchanges || !event->traffic.sndbuf)
		activities_add(&correlator->activities, &correlator->emitter, event);
	services_add_traffic(&correlator->services, event);
	if (!(event->traffic.flags & NP_TRAFFIC_MIRROR))
		correlator->exchanges += event->traffic.exchanges;
	if ((event->traffic.writes >= NP_TRAFFIC_WRITES &&
	     !(event->traffic.flags & NP_TRAFFIC_SERVED)) ||
	    event->traffic.sndbuf_limited_us >= SNDBUF_LIMITED_US)
		pending_add(correlator, PENDING_TRAFFIC, event->head.time_ns, 0)->traffic = *event;
}

static void add_step(struct correlator *correlator, const struct np_step_event *event)
{
	struct ack_change changes[MAX_CHANGES];
	size_t count = ackmode_changes(event, changes);

	timelines_add(correlator->emitter.timelines, event, changes, count);
	for (size_t i = 0; i < count; i++) {
		struct pending *pending;

		if (!event->in_scope || changes[i].from == changes[i].to)
			continue;
		pending = pending_add(correlator, PENDING_MODE, event->head.time_ns, 0);
		pending->mode.step = *event;
		pending->mode.change = changes[i];
	}
}

static void add_exchange(struct correlator *correlator, const struct np_exchange_event *event)
{
	if (event->flags & NP_EXCHANGE_DELAYED)
		pending_add(correlator, PENDING_REQUEST, event->head.time_ns, 0)->request = *event;
	else if (event->flags & NP_EXCHANGE_SAMPLE)
		services_add_sample(&correlator->services, event);
	else
		emit_exchange(&correlator->emitter, event);
}

static void add_hop(struct correlator *correlator, const struct np_hop_event *event)
{
	chain_add(&correlator->emitter.chain, event);
	services_add_hop(&correlator->services, event);
}

/* A handshake that only took its round trip is part of a service's time, but no record. */
static void add_wait(struct correlator *correlator, const struct np_wait_event *event)
{
	if (correlator->emitter.config.times_services)
		services_add_wait(&correlator->services, event);
	if (event->kind != NP_WAIT_CONNECT || event->retransmits || event->unanswered)
		emit_wait(&correlator->emitter, event);
}

void correlator_add(struct correlator *correlator, const struct np_header *event)
{
	const void *body = event;

	if (event->type == NP_EVENT_HOLD)
		add_hold(correlator, body);
	else if (event->type == NP_EVENT_RESUME)
		add_resume(correlator, body);
	else if (event->type == NP_EVENT_READER)
		add_reader(correlator, body);
	else if (event->type == NP_EVENT_SEQUEL)
		add_sequel(correlator, body);
	else if (event->type == NP_EVENT_STEP)
		add_step(correlator, body);
	else if (event->type == NP_EVENT_TRAFFIC)
		add_traffic(correlator, body);
	else if (event->type == NP_EVENT_EXCHANGE)
		add_exchange(correlator, body);
	else if (event->type == NP_EVENT_HOP)
		add_hop(correlator, body);
	else if (event->type == NP_EVENT_UNIX_HOP)
		chain_add(&correlator->emitter.chain, body);
	else if (event->type == NP_EVENT_SHARED)
		chain_share(correlator->emitter.chain, event->seq);
	else if (event->type == NP_EVENT_WAIT)
		add_wait(correlator, body);
}

void correlator_add_stack(struct correlator *correlator, const struct np_header *event,
			  bool previous, struct stack *stack)
{
	struct sample *sample = &correlator->samples[correlator->sample_count++ % STACK_SAMPLES];

	free(sample->stack);
	*sample = (struct sample){ position_of_sender(event), previous, stack };
}

bool correlator_advance(struct correlator *correlator, uint64_t now_ns)
{
	while (correlator->oldest && (now_ns >= correlator->oldest->deadline_ns ||
				      pending_is_complete(correlator, correlator->oldest)))
		pending_send_oldest(correlator);
	return correlator->oldest;
}

uint64_t correlator_finish(struct correlator *correlator, bool counts_are_whole)
{
	correlator_advance(correlator, UINT64_MAX);
	activities_flush(&correlator->activities, counts_are_whole ? &correlator->emitter : NULL);
	services_flush(&correlator->services, &correlator->emitter, counts_are_whole);
	return counts_are_whole ? correlator->exchanges : 0;
}

const struct emitter *correlator_emitter(const struct correlator *correlator)
{
	return &correlator->emitter;
}

void correlator_set_epoch(struct correlator *correlator, int64_t offset_ns)
{
	correlator->emitter.epoch_ns = offset_ns;
}

struct correlator *correlator_new(const struct correlator_config *config)
{
	struct correlator *correlator = xalloc(sizeof(*correlator));

	correlator->emitter.config = *config;
	correlator->end = &correlator->oldest;
	correlator->emitter.timelines = timelines_new();
	return correlator;
}

void correlator_free(struct correlator *correlator)
{
	while (correlator->oldest)
		pending_drop_oldest(correlator);
	for (size_t i = 0; i < STACK_SAMPLES; i++)
		free(correlator->samples[i].stack);
	activities_flush(&correlator->activities, NULL);
	services_flush(&correlator->services, NULL, false);
	chain_free(&correlator->emitter.chain);
	free(correlator->charges);
	timelines_free(correlator->emitter.timelines);
	free(correlator);
}

#include "analysis/correlate.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "analysis/timeline.h"
#include "util/text.h"
#include "util/util.h"

#define WAIT_NS 250000000ULL /* for the other end's events, on top of two round trips */
#define LONGEST_RTT_US 1000000
#define MAX_PENDING 8192
#define STACK_SAMPLES 256

/* A place in a connection's byte stream, as its sender names it. */
struct place {
	struct np_conn_id id;
	uint32_t seq;
};

/* All that is heard of one place: from the sender, the receiver or both. */
struct incident {
	struct place place;
	bool has_hold;
	bool has_resume;
	bool has_reader;
	uint64_t reply_ns;
	struct np_hold_event hold;
	struct np_resume_event resume;
	struct np_process reader;
	struct round *round;
	struct round *first_round;
	UT_hash_handle hh;
};

struct pending {
	struct pending *next;
	uint64_t deadline_ns;
	enum { PENDING_INCIDENT, PENDING_MODE, PENDING_TRAFFIC } kind;
	union {
		struct incident incident;
		struct {
			struct np_step_event step;
			struct ack_change change;
		} mode;
		struct np_traffic_event traffic;
	};
};

struct sample {
	struct place place;
	bool previous;
	struct stack *stack;
};

struct correlator {
	struct correlator_config config;
	int64_t epoch_ns;
	struct pending *oldest;
	struct pending **end;
	size_t pending_count;
	struct incident *incidents;
	struct timelines *timelines;
	struct sample samples[STACK_SAMPLES];
	size_t sample_count;
};

static struct place place_of_sender(const struct np_header *head)
{
	return (struct place){ head->id, head->seq };
}

static struct place place_of_receiver(const struct np_header *head)
{
	return (struct place){ { .send = head->id.recv, .recv = head->id.send }, head->seq };
}

static struct connection connection_of(const struct np_tuple *tuple, struct np_conn_id id)
{
	struct connection connection = { .local.port = tuple->local_port,
					 .remote.port = tuple->remote_port,
					 .id = id,
					 .role = tuple->accepted ? ROLE_SERVER : ROLE_CLIENT };

	memcpy(connection.local.address, tuple->local, sizeof(tuple->local));
	memcpy(connection.remote.address, tuple->remote, sizeof(tuple->remote));
	return connection;
}

/* `workload` is the storage that the process may point to. */
static void process_fill(const struct correlator *correlator, const struct np_process *raw,
			 struct process *process, struct workload *workload)
{
	const struct correlator_config *config = &correlator->config;

	process->pid = raw->pid;
	process->tid = raw->tid;
	text_from_bytes(raw->comm, NP_COMM_LEN - 1, process->comm, sizeof(process->comm));
	text_from_bytes(raw->exe, NP_COMM_LEN - 1, process->exe, sizeof(process->exe));
	if (workload && config->find_workload &&
	    config->find_workload(config->context, raw->cgroup, workload))
		process->workload = workload;
}

static void send_record(const struct correlator *correlator, struct record *record,
			uint64_t time_ns)
{
	record->time_us = ((int64_t)time_ns + correlator->epoch_ns) / 1000;
	correlator->config.sink->put(correlator->config.sink, record);
}

static void peer_fill(const struct correlator *correlator, const struct incident *incident,
		      uint32_t ack_delay_us, struct peer *peer, struct workload *workload)
{
	struct np_process reader = incident->reader;

	if (!incident->has_reader)
		timelines_owner(correlator->timelines, incident->resume.head.id, &reader);
	process_fill(correlator, &reader, &peer->process, workload);
	peer->nodelay = incident->resume.flags & NP_RESUME_NODELAY;
	if (!ack_delay_us)
		return;
	peer->ack_delay_us = ack_delay_us;
	peer->reason = verdict_delay_reason(&incident->resume);
	peer->quickack = incident->resume.flags & NP_RESUME_QUICKACK_ON;
}

static const struct stack *sample_find(const struct correlator *correlator, struct place place,
				       bool previous)
{
	for (size_t i = 0; i < MIN(correlator->sample_count, STACK_SAMPLES); i++) {
		const struct sample *sample = &correlator->samples[i];

		if (sample->previous == previous && !memcmp(&sample->place, &place, sizeof(place)))
			return sample->stack;
	}
	return NULL;
}

static uint32_t us_until(uint64_t from_ns, uint64_t to_ns)
{
	return from_ns && to_ns > from_ns ? MIN((to_ns - from_ns + 999) / 1000, UINT32_MAX) : 0;
}

static void send_stall(const struct correlator *correlator, struct incident *incident)
{
	const struct np_hold_event *event = &incident->hold;
	const struct np_hold *hold = &event->hold;
	struct verdict verdict = verdict_of_hold(
		event, incident->has_resume ? &incident->resume : NULL, correlator->config.kernel);
	struct record record = { .type = RECORD_STALL };
	struct stall *stall = &record.stall;
	struct workload workloads[SIDE_COUNT];
	struct peer peer = {};

	*stall = (struct stall){
		.connection = connection_of(&event->tuple, event->head.id),
		.seq = hold->seq,
		.bytes = hold->end_seq - hold->seq,
		.held_us = (event->head.time_ns - hold->start_ns) / 1000,
		.min_rtt_us = event->min_rtt_us,
		.held_by = hold->held_by,
		.released_by = event->released_by,
		.cause = verdict.cause,
		.evidence = verdict.evidence,
		.ahead_bytes = hold->ahead_bytes,
		.ahead_us = hold->ahead_bytes ? us_until(hold->blocker_sent_ns, hold->start_ns) : 0,
		.writes = hold->writes,
		.reply_us = us_until(event->head.time_ns, incident->reply_ns),
		.stack = sample_find(correlator, incident->place, false),
		.previous_stack = sample_find(
			correlator, (struct place){ event->head.id, hold->blocker_end }, true),
		.round = incident->round,
		.first_round = incident->first_round,
	};
	memcpy(stall->write_bytes, hold->write_bytes,
	       MIN(hold->writes, NP_HELD_WRITES) * sizeof(*hold->write_bytes));
	process_fill(correlator, &hold->writer, &stall->writer, &workloads[SIDE_WRITER]);
	if (incident->has_resume) {
		peer_fill(correlator, incident, verdict.ack_delay_us, &peer, &workloads[SIDE_PEER]);
		stall->peer = &peer;
	}
	if (incident->round)
		round_complete(incident->round, stall);
	send_record(correlator, &record, hold->start_ns);
}

/* A timer with no stall to match it. Returns RECORD_COUNT if it is worth no record. */
static enum record_type suspect_type(const struct correlator *correlator,
				     const struct np_resume_event *event)
{
	if (!verdict_sender_waited(event) || event->ack_delay_us < correlator->config.min_us)
		return RECORD_COUNT;
	if (event->flags & NP_RESUME_SENDER_FREE)
		return RECORD_ACK_WAIT;
	/* Nagle waits only for the ACK of a short segment. */
	if ((event->flags & (NP_RESUME_IN_SCOPE | NP_RESUME_SENDER_TRACED)) == NP_RESUME_IN_SCOPE &&
	    (event->ack.flags & NP_ACK_SHORT))
		return RECORD_SUSPECTED_STALL;
	return RECORD_COUNT;
}

static void send_suspect(const struct correlator *correlator, const struct incident *incident)
{
	const struct np_resume_event *event = &incident->resume;
	struct record record = { .type = suspect_type(correlator, event) };
	struct suspect *suspect = &record.suspect;
	struct workload workload;

	if (record.type == RECORD_COUNT)
		return;
	*suspect = (struct suspect){ .connection = connection_of(&event->tuple, event->head.id),
				     .seq = event->head.seq,
				     .sender.pid = event->sender_pid,
				     .sender_sndbuf = event->sender_sndbuf };
	text_from_bytes(event->sender, NP_COMM_LEN - 1, suspect->sender.comm, NAME_SIZE);
	peer_fill(correlator, incident, event->ack_delay_us, &suspect->receiver, &workload);
	send_record(correlator, &record, event->timer_ns);
}

static void send_mode(const struct correlator *correlator, const struct np_step_event *step,
		      const struct ack_change *change)
{
	struct record record = { .type = RECORD_ACK_MODE };
	struct np_process owner = { .pid = step->pid };

	memcpy(owner.comm, step->comm, sizeof(owner.comm));
	if (!*owner.comm)
		timelines_owner(correlator->timelines, step->head.id, &owner);
	record.ack_mode = (struct ack_mode){
		.connection = connection_of(&step->tuple, step->head.id),
		.from = change->from,
		.to = change->to,
		.reason = change->reason,
		.evidence = change->evidence,
		.quick = change->state.quick,
		.pingpong = change->state.pingpong,
		.ato_us = change->state.ato * correlator->config.kernel.tick_us,
	};
	process_fill(correlator, &owner, &record.ack_mode.process, NULL);
	send_record(correlator, &record, change->time_ns);
}

static void send_traffic(const struct correlator *correlator, const struct np_traffic_event *event)
{
	struct record record = { .type = RECORD_TRAFFIC };
	struct workload workload;

	record.traffic =
		(struct traffic){ .connection = connection_of(&event->tuple, event->head.id),
				  .counts = event->traffic };
	process_fill(correlator, &event->writer, &record.traffic.writer, &workload);
	send_record(correlator, &record, event->head.time_ns);
}

static void pending_drop_oldest(struct correlator *correlator)
{
	struct pending *pending = correlator->oldest;

	correlator->oldest = pending->next;
	if (!--correlator->pending_count)
		correlator->end = &correlator->oldest;
	if (pending->kind == PENDING_INCIDENT) {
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
		send_mode(correlator, &pending->mode.step, &pending->mode.change);
	else if (pending->kind == PENDING_TRAFFIC)
		send_traffic(correlator, &pending->traffic);
	else if (pending->incident.has_hold)
		send_stall(correlator, &pending->incident);
	else
		send_suspect(correlator, &pending->incident);
	pending_drop_oldest(correlator);
}

static bool pending_is_complete(const struct correlator *correlator, const struct pending *pending)
{
	struct np_process owner;

	if (pending->kind == PENDING_MODE)
		return timelines_owner(correlator->timelines, pending->mode.step.head.id, &owner);
	return pending->kind == PENDING_TRAFFIC ||
	       (pending->incident.has_hold && pending->incident.has_reader &&
		pending->incident.reply_ns);
}

static struct pending *pending_add(struct correlator *correlator, int kind, uint64_t time_ns,
				   uint32_t rtt_us)
{
	struct pending *pending = xalloc(sizeof(*pending));

	if (correlator->pending_count == MAX_PENDING)
		pending_send_oldest(correlator);
	pending->kind = kind;
	pending->deadline_ns = time_ns + WAIT_NS + 2000ULL * MIN(rtt_us, LONGEST_RTT_US);
	*correlator->end = pending;
	correlator->end = &pending->next;
	correlator->pending_count++;
	return pending;
}

static struct incident *incident_find(const struct correlator *correlator, struct place place)
{
	struct incident *incident;

	HASH_FIND(hh, correlator->incidents, &place, sizeof(place), incident);
	return incident;
}

static struct incident *incident_add(struct correlator *correlator, struct place place,
				     uint64_t time_ns, uint32_t rtt_us)
{
	struct incident *incident =
		&pending_add(correlator, PENDING_INCIDENT, time_ns, rtt_us)->incident;

	incident->place = place;
	HASH_ADD(hh, correlator->incidents, place, sizeof(place), incident);
	return incident;
}

static void add_hold(struct correlator *correlator, const struct np_hold_event *event)
{
	struct place place = place_of_sender(&event->head);
	struct incident *incident = incident_find(correlator, place);

	/* The same bytes can be held twice: by Nagle, and then by a cork. */
	if (!incident || incident->has_hold)
		incident = incident_add(correlator, place, event->head.time_ns, event->min_rtt_us);
	incident->has_hold = true;
	incident->hold = *event;
	if (correlator->config.explain) {
		incident->round = timelines_peer_steps(correlator->timelines, event);
		incident->first_round = timelines_first_round(correlator->timelines, event);
	}
}

static void add_resume(struct correlator *correlator, const struct np_resume_event *event)
{
	struct place place = place_of_receiver(&event->head);
	struct incident *incident = incident_find(correlator, place);

	if (!incident)
		incident = incident_add(correlator, place, event->head.time_ns, event->min_rtt_us);
	else if (incident->has_resume && incident->resume.timer_ns)
		return;
	incident->has_resume = true;
	incident->resume = *event;
}

static void add_step(struct correlator *correlator, const struct np_step_event *event)
{
	struct ack_change changes[MAX_CHANGES];
	size_t count = ackmode_changes(event, changes);

	timelines_add(correlator->timelines, event, changes, count);
	for (size_t i = 0; i < count; i++) {
		struct pending *pending;

		if (!event->in_scope || changes[i].from == changes[i].to)
			continue;
		pending = pending_add(correlator, PENDING_MODE, event->head.time_ns, 0);
		pending->mode.step = *event;
		pending->mode.change = changes[i];
	}
}

void correlator_add(struct correlator *correlator, const struct np_header *event)
{
	struct incident *incident;

	switch (event->type) {
	case NP_EVENT_HOLD:
		add_hold(correlator, (const void *)event);
		break;
	case NP_EVENT_RESUME:
		add_resume(correlator, (const void *)event);
		break;
	case NP_EVENT_READER:
		incident = incident_find(correlator, place_of_receiver(event));
		if (incident) {
			incident->has_reader = true;
			incident->reader = ((const struct np_reader_event *)event)->reader;
		}
		break;
	case NP_EVENT_REPLY:
		incident = incident_find(correlator, place_of_sender(event));
		if (incident)
			incident->reply_ns = event->time_ns;
		break;
	case NP_EVENT_STEP:
		add_step(correlator, (const void *)event);
		break;
	case NP_EVENT_TRAFFIC:
		pending_add(correlator, PENDING_TRAFFIC, event->time_ns, 0)->traffic =
			*(const struct np_traffic_event *)event;
		break;
	default:
		break;
	}
}

void correlator_add_stack(struct correlator *correlator, const struct np_header *event,
			  bool previous, struct stack *stack)
{
	struct sample *sample = &correlator->samples[correlator->sample_count++ % STACK_SAMPLES];

	free(sample->stack);
	*sample = (struct sample){ place_of_sender(event), previous, stack };
}

bool correlator_advance(struct correlator *correlator, uint64_t now_ns)
{
	while (correlator->oldest && (now_ns >= correlator->oldest->deadline_ns ||
				      pending_is_complete(correlator, correlator->oldest)))
		pending_send_oldest(correlator);
	return correlator->oldest;
}

void correlator_set_epoch(struct correlator *correlator, int64_t offset_ns)
{
	correlator->epoch_ns = offset_ns;
}

struct correlator *correlator_new(const struct correlator_config *config)
{
	struct correlator *correlator = xalloc(sizeof(*correlator));

	correlator->config = *config;
	correlator->end = &correlator->oldest;
	correlator->timelines = timelines_new();
	return correlator;
}

void correlator_free(struct correlator *correlator)
{
	while (correlator->oldest)
		pending_drop_oldest(correlator);
	for (size_t i = 0; i < STACK_SAMPLES; i++)
		free(correlator->samples[i].stack);
	timelines_free(correlator->timelines);
	free(correlator);
}

#include "live/correlate/emit.h"

#include "record/impact.h"

struct connection connection_of(const struct np_tuple *tuple, struct np_conn_id id)
{
	struct connection connection = { .local.port = tuple->local_port,
					 .remote.port = tuple->remote_port,
					 .id = id,
					 .role = tuple->accepted ? ROLE_SERVER : ROLE_CLIENT };

	memcpy(connection.local.address, tuple->local, sizeof(tuple->local));
	memcpy(connection.remote.address, tuple->remote, sizeof(tuple->remote));
	return connection;
}

void emit_identify(const struct emitter *emitter, const struct np_process *raw,
		   struct process *process, struct workload *workload)
{
	const struct correlator_config *config = &emitter->config;

	process->pid = raw->pid;
	process->tid = raw->tid;
	text_from_bytes(raw->comm, NP_COMM_LEN - 1, process->comm, sizeof(process->comm));
	text_from_bytes(raw->exe, NP_COMM_LEN - 1, process->exe, sizeof(process->exe));
	if (memcmp(raw->thread, raw->comm, strnlen(raw->comm, NP_COMM_LEN - 1) + 1) != 0)
		text_from_bytes(raw->thread, NP_COMM_LEN - 1, process->thread,
				sizeof(process->thread));
	if (workload && config->find_workload &&
	    config->find_workload(config->context, raw->cgroup, workload))
		process->workload = workload;
}

void emit_record(const struct emitter *emitter, struct record *record, uint64_t time_ns)
{
	record->time_us = ((int64_t)time_ns + emitter->epoch_ns) / 1000;
	emitter->config.sink->put(emitter->config.sink, record);
}

static void emit_by_way_of(const struct emitter *emitter, struct record *record, uint64_t time_ns,
			   bool by_call, const struct process *process)
{
	struct via via;

	record->via = by_call ? chain_via(emitter->chain, process, &via) : NULL;
	emit_record(emitter, record, time_ns);
	record->via = NULL;
}

static uint32_t us_until(uint64_t from_ns, uint64_t to_ns)
{
	return from_ns && to_ns > from_ns ? MIN((to_ns - from_ns + 999) / 1000, UINT32_MAX) : 0;
}

static void peer_fill(const struct emitter *emitter, const struct incident *incident,
		      uint32_t ack_delay_us, struct peer *peer, struct workload *workload)
{
	struct np_process reader = incident->reader;

	if (!*reader.comm)
		timelines_owner(emitter->timelines, incident->resume.head.id, &reader);
	emit_identify(emitter, &reader, &peer->process, workload);
	peer->nodelay = incident->resume.flags & NP_RESUME_NODELAY;
	peer->nonblocking = incident->resume.flags & NP_RESUME_NONBLOCKING;
	peer->tunnel = incident->resume.flags & NP_RESUME_TUNNEL;
	peer->asleep = incident->resume.flags & NP_RESUME_ASLEEP;
	peer->unread_bytes = incident->resume.unread_bytes;
	if (incident->resume.rcvlowat > MAX(peer->unread_bytes, 1))
		peer->rcvlowat = incident->resume.rcvlowat;
	peer->read_us = us_until(incident->resume.head.time_ns, incident->read_ns);
	if (!ack_delay_us)
		return;
	peer->ack_delay_us = ack_delay_us;
	peer->reason = verdict_delay_reason(&incident->resume);
	peer->quickack = incident->resume.flags & NP_RESUME_QUICKACK_ON;
}

static void calls_fill(const struct np_hold *hold, struct stall *stall)
{
	uint32_t listed = MIN(hold->writes, NP_HELD_WRITES), written = 0;

	for (uint32_t i = 0; i < listed; i++)
		written += hold->write_bytes[i];
	if (listed == hold->writes && written < stall->bytes)
		return;
	stall->writes = hold->writes;
	memcpy(stall->write_bytes, hold->write_bytes, listed * sizeof(*hold->write_bytes));
	stall->one_call = hold->held_by == NP_HELD_NAGLE && listed == hold->writes &&
			  written > hold->end_seq - hold->blocker_end;
	stall->previous_write_bytes = stall->one_call ? 0 : hold->previous_bytes;
}

static void sequels_fill(const struct np_hold_event *event, const struct sequels *after,
			 struct stall *stall)
{
	const uint64_t times[SEQUEL_COUNT] = { 0, after->write_ns, after->data_ns,
					       after->close_ns };

	for (enum sequel sequel = SEQUEL_CLOSE; sequel; sequel--)
		if (times[sequel])
			stall->followed_by = sequel;
	stall->followed_us = us_until(event->head.time_ns, times[stall->followed_by]);
	stall->writer_asleep = event->hold.flags & NP_HOLD_ASLEEP;
	if (stall->followed_by == SEQUEL_REPLY) {
		stall->reply_us = stall->followed_us;
		stall->writer_asleep = after->asleep;
		stall->writer_in_loop = after->in_loop;
	}
	stall->one_way = (event->hold.flags & NP_HOLD_ONE_WAY) && !after->data_ns;
	stall->earlier_stalls = event->earlier_stalls;
	if (event->hold.last_write_ns)
		stall->idle_us = MAX(us_until(event->hold.last_write_ns, event->head.time_ns), 1);
}

void emit_stall(const struct emitter *emitter, struct incident *incident, struct habits *habits,
		const struct stack *stack, const struct stack *previous_stack)
{
	const struct np_hold_event *event = &incident->hold;
	const struct np_hold *hold = &event->hold;
	struct verdict verdict =
		verdict_of_hold(event, incident->has_resume ? &incident->resume : NULL,
				&incident->sequels, emitter->config.kernel);
	struct record record = { .type = RECORD_STALL };
	struct stall *stall = &record.stall;
	struct workload workloads[SIDE_COUNT];
	struct peer peer = {};

	if (!incident->has_resume)
		verdict.cause = verdict_by_habits(event, &incident->sequels, verdict.cause, habits);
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
		.stack = stack && stack->count ? stack : NULL,
		.stack_note = stack ? stack->note : NULL,
		.writer_ran_us = event->writer_ran_us,
		.reader_ran_us = event->reader_ran_us,
		.reader_came_late = event->reader_came_late,
		.reads_elsewhere = event->overhears,
		.upper_bound = hold->flags & NP_HOLD_UNSEEN,
		.unnamed = hold->flags & NP_HOLD_UNNAMED,
		.is_plain = event->is_plain,
		.round = incident->round,
		.first_round = incident->first_round,
	};
	calls_fill(hold, stall);
	if (stall->stack && !stall->one_call && previous_stack && previous_stack->count)
		stall->previous_stack = previous_stack;
	sequels_fill(event, &incident->sequels, stall);
	emit_identify(emitter, &hold->writer, &stall->writer, &workloads[SIDE_WRITER]);
	if (incident->has_resume) {
		peer_fill(emitter, incident, verdict.ack_delay_us, &peer, &workloads[SIDE_PEER]);
		stall->peer = &peer;
	}
	if (stall->upper_bound && hold->held_by > NP_HELD_CORK)
		stall->evidence = EVIDENCE_INFERRED;
	stall->after_stream = habits->streams && stall->one_way;
	habits->streams = impact_wrote_throughout(stall);
	impact_judge(stall);
	if (incident->round)
		round_complete(incident->round, stall);
	incident->cause = stall->cause;
	incident->impact = stall->impact;
	emit_by_way_of(emitter, &record, hold->start_ns, event->tuple.by_call, &stall->writer);
}

/* Returns RECORD_COUNT if it is worth no record. */
static enum record_type suspect_type(const struct emitter *emitter,
				     const struct np_resume_event *event)
{
	if (!verdict_sender_waited(event) || event->ack_delay_us < emitter->config.min_us)
		return RECORD_COUNT;
	if (event->flags & NP_RESUME_SENDER_FREE)
		return event->flags & NP_RESUME_SENDER_QUEUED ? RECORD_COUNT : RECORD_ACK_WAIT;
	/* Nagle waits only for the ACK of a short segment. */
	if ((event->flags & (NP_RESUME_IN_SCOPE | NP_RESUME_SENDER_TRACED)) == NP_RESUME_IN_SCOPE &&
	    (event->ack.flags & NP_ACK_SHORT))
		return RECORD_SUSPECTED_STALL;
	return RECORD_COUNT;
}

void emit_suspect(const struct emitter *emitter, const struct incident *incident)
{
	const struct np_resume_event *event = &incident->resume;
	struct record record = { .type = suspect_type(emitter, event) };
	struct suspect *suspect = &record.suspect;
	struct workload workload;

	if (record.type == RECORD_COUNT || (record.type == RECORD_ACK_WAIT && incident->relayed &&
					    !(event->flags & NP_RESUME_SENDER_FULL)))
		return;
	*suspect = (struct suspect){ .connection = connection_of(&event->tuple, event->head.id),
				     .seq = event->head.seq,
				     .sender.pid = event->sender_pid,
				     .sender_sndbuf = event->sender_sndbuf };
	if (record.type == RECORD_ACK_WAIT)
		suspect->sender_awaited = verdict_sender_awaited(event);
	text_from_bytes(event->sender, NP_COMM_LEN - 1, suspect->sender.comm, NAME_SIZE);
	peer_fill(emitter, incident, event->ack_delay_us, &suspect->receiver, &workload);
	emit_by_way_of(emitter, &record, event->timer_ns, event->tuple.by_call,
		       record.type == RECORD_ACK_WAIT ? &suspect->sender
						      : &suspect->receiver.process);
}

void emit_mode(const struct emitter *emitter, const struct np_step_event *step,
	       const struct ack_change *change)
{
	struct record record = { .type = RECORD_ACK_MODE };
	struct np_process owner = { .pid = step->pid };

	memcpy(owner.comm, step->comm, sizeof(owner.comm));
	if (!*owner.comm)
		timelines_owner(emitter->timelines, step->head.id, &owner);
	record.ack_mode = (struct ack_mode){
		.connection = connection_of(&step->tuple, step->head.id),
		.from = change->from,
		.to = change->to,
		.reason = change->reason,
		.evidence = change->evidence,
		.quick = change->state.quick,
		.pingpong = change->state.pingpong,
		.ato_us = change->state.ato * emitter->config.kernel.tick_us,
	};
	emit_identify(emitter, &owner, &record.ack_mode.process, NULL);
	emit_record(emitter, &record, change->time_ns);
}

void emit_traffic(const struct emitter *emitter, const struct np_traffic_event *event)
{
	struct record record = { .type = RECORD_TRAFFIC };
	struct workload workload;

	record.traffic =
		(struct traffic){ .connection = connection_of(&event->tuple, event->head.id),
				  .counts = event->traffic };
	emit_identify(emitter, &event->writer, &record.traffic.writer, &workload);
	emit_by_way_of(emitter, &record, event->head.time_ns, event->tuple.by_call,
		       &record.traffic.writer);
}

void emit_activity(const struct emitter *emitter, const struct np_traffic_event *event,
		   uint64_t connections)
{
	struct connection connection = connection_of(&event->tuple, event->head.id);
	struct record record = { .type = RECORD_ACTIVITY };
	struct workload workload;

	record.activity =
		(struct activity){ .service = *connection_service(&connection),
				   .role = connection.role,
				   .exchanges = event->traffic.exchanges,
				   .connections = event->traffic.exchanges ? connections : 0,
				   .nodelay = event->traffic.nodelay,
				   .healthy = event->traffic.exchanges && !event->traffic.stalled };
	emit_identify(emitter, &event->writer, &record.activity.process, &workload);
	record.activity.process.tid = 0;
	*record.activity.process.thread = '\0';
	emit_record(emitter, &record, event->head.time_ns);
}

void emit_exchange(const struct emitter *emitter, const struct np_exchange_event *event)
{
	struct record record = { .type = RECORD_EXCHANGE };
	struct workload workload, made_in;
	struct process maker = {};

	record.exchange =
		(struct exchange){ .connection = connection_of(&event->tuple, event->head.id),
				   .took_us = (event->took_ns + 500) / 1000,
				   .segments = event->segments,
				   .bytes = event->bytes,
				   .flags = event->flags };
	emit_identify(emitter, &(struct np_process){ .cgroup[NP_CGROUP_V2] = event->cgroup },
		      &maker, &made_in);
	record.exchange.made_in = maker.workload;
	emit_identify(emitter, &event->writer, &record.exchange.process, &workload);
	emit_record(emitter, &record, event->head.time_ns - event->took_ns);
}

void emit_wait(const struct emitter *emitter, const struct np_wait_event *event)
{
	struct record record = { .type = RECORD_OTHER_WAIT };
	struct workload workload;

	record.other_wait =
		(struct other_wait){ .connection = connection_of(&event->tuple, event->head.id),
				     .kind = event->kind,
				     .waited_us = event->waited_ns / 1000,
				     .retransmits = event->retransmits,
				     .listener_full = event->listener_full,
				     .unanswered = event->unanswered };
	emit_identify(emitter, &event->process, &record.other_wait.process, &workload);
	emit_by_way_of(emitter, &record, event->head.time_ns, event->tuple.by_call,
		       &record.other_wait.process);
}

void emit_request(const struct emitter *emitter, const struct np_exchange_event *event,
		  const struct request *request, bool by_call)
{
	struct record record = { RECORD_REQUEST, .request = *request };
	struct workload workload;

	record.request.connection = connection_of(&event->tuple, event->head.id);
	record.request.took_us = event->took_ns / 1000;
	emit_identify(emitter, &event->writer, &record.request.process, &workload);
	*record.request.process.thread = '\0';
	emit_by_way_of(emitter, &record, event->head.time_ns - event->took_ns, by_call,
		       &record.request.process);
}

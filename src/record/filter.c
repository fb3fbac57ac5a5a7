#include "record/filter.h"

#include "record/words.h"

static bool is_named(const struct filter *filter, const struct process *process)
{
	return selection_has_comm(&filter->selects, process->comm);
}

static bool has_port(const struct filter *filter, const struct connection *connection)
{
	return connection && (selection_has_port(&filter->selects, connection->local.port) ||
			      selection_has_port(&filter->selects, connection->remote.port));
}

static bool has_ends(const struct filter *filter, const struct connection *connection,
		     const struct connection *far)
{
	return (has_port(filter, connection) || has_port(filter, far)) &&
	       (selection_has_peer(&filter->selects, &connection->remote) ||
		(far && selection_has_peer(&filter->selects, &far->local)));
}

static bool has_service(const struct filter *filter, const char *comm,
			const struct endpoint *service)
{
	return selection_has_comm(&filter->selects, comm) &&
	       has_ends(filter, &(struct connection){ .local = *service, .remote = *service },
			NULL);
}

static bool stall_passes(const struct filter *filter, const struct stall *stall,
			 const struct connection *far)
{
	return stall->held_us >= filter->min_us &&
	       (is_named(filter, &stall->writer) ||
		(stall->peer && is_named(filter, &stall->peer->process))) &&
	       has_ends(filter, &stall->connection, far);
}

static bool suspect_passes(const struct filter *filter, const struct suspect *suspect)
{
	return suspect->receiver.ack_delay_us >= filter->min_us &&
	       (is_named(filter, &suspect->receiver.process) ||
		is_named(filter, &suspect->sender)) &&
	       has_ends(filter, &suspect->connection, NULL);
}

bool filter_passes(const struct filter *filter, const struct record *record,
		   const struct connection *far)
{
	switch (record->type) {
	case RECORD_STALL:
		return stall_passes(filter, &record->stall, far);
	case RECORD_SUSPECTED_STALL:
	case RECORD_ACK_WAIT:
		return suspect_passes(filter, &record->suspect);
	case RECORD_ACK_MODE:
		return is_named(filter, &record->ack_mode.process) &&
		       has_ends(filter, &record->ack_mode.connection, NULL);
	case RECORD_TRAFFIC:
		return is_named(filter, &record->traffic.writer) &&
		       has_ends(filter, &record->traffic.connection, NULL);
	case RECORD_ACTIVITY:
		return is_named(filter, &record->activity.process);
	case RECORD_OTHER_WAIT:
		return record->other_wait.waited_us >= filter->min_us &&
		       is_named(filter, &record->other_wait.process) &&
		       has_ends(filter, &record->other_wait.connection, NULL);
	case RECORD_REQUEST:
		return record->request.delayed_us >= filter->min_us &&
		       has_service(filter, record->request.process.comm, &record->request.service);
	case RECORD_SERVICE:
		return has_service(filter, record->service.comm, &record->service.service);
	default:
		return true;
	}
}

const char *filter_words(const struct filter *filter, char *text, size_t size)
{
	static const char *const openings[] = { "", "port ", "peer " };
	char part[PHRASE_SIZE];

	*text = '\0';
	for (enum listed listed = LISTED_COMMS; listed <= LISTED_PEERS; listed++)
		if (selection_words(&filter->selects, listed, part, sizeof(part)))
			text_append(text, size, "%s%s%s", *text ? ", " : "", openings[listed],
				    part);
	if (filter->min_us)
		text_append(text, size, "%sstalls of %s or longer", *text ? ", " : "",
			    words_duration(filter->min_us, part));
	return *text ? text : NULL;
}

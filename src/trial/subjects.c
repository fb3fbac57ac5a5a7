#include "trial/subjects.h"

#include "record/names.h"

#define MOST_SUBJECTS 4096
#define MOST_SOCKETS (1 << 19)
#define MOST_WAITING_TURNS (1 << 21)

/* An exchange of a connection that may yet turn out to be one of a finding's. */
struct turn {
	struct turn *next;
	uint32_t took_us, segments, bytes, half;
};

struct seen_socket {
	struct np_conn_id id;
	struct subject *subject;
	enum standing standing;
	/* The rest is only measured. The helper's copy goes stale, and decides nothing. */
	struct conduct conduct;
	struct turn *waiting; /* until it is judged */
	uint32_t stalls[2];
	uint64_t second_us;
	bool is_judged;
	bool has_option; /* at its last exchange */
	UT_hash_handle hh;
};

static struct subject *subject_find(const struct subjects *subjects, uint64_t key)
{
	struct subject *subject;

	HASH_FIND(hh, subjects->by_key, &key, sizeof(key), subject);
	return subject;
}

static struct subject *subject_use(struct subjects *subjects, uint64_t key)
{
	struct subject *subject = subject_find(subjects, key);

	if (subject || HASH_COUNT(subjects->by_key) == MOST_SUBJECTS)
		return subject;
	subject = xalloc(sizeof(*subject));
	subject->key = key;
	subject->index = -1;
	HASH_ADD(hh, subjects->by_key, key, sizeof(key), subject);
	return subject;
}

static uint64_t key_of(const struct process *process, const struct connection *connection)
{
	return findings_subject(process, connection_service(connection), connection->role);
}

/* What spans the change, or outlasts it, belongs to neither half, and gets -1. */
static int half_of(const struct subjects *subjects, int64_t began_us, uint64_t took_us)
{
	if (subjects->again_us && began_us >= subjects->again_us)
		return AGAIN;
	if (subjects->ended_us && began_us + (int64_t)took_us > subjects->ended_us)
		return -1;
	if (!subjects->changed_us || began_us + (int64_t)took_us <= subjects->changed_us)
		return 0;
	return began_us >= subjects->changed_us ? 1 : -1;
}

static struct seen_socket *socket_find(const struct subjects *subjects, const struct np_conn_id *id)
{
	struct seen_socket *socket;

	HASH_FIND(hh, subjects->sockets, id, sizeof(*id), socket);
	return socket;
}

/* NULL if there is no room, or if the second half has no use for it. */
static struct seen_socket *socket_use(struct subjects *subjects, const struct process *process,
				      const struct connection *connection)
{
	struct seen_socket *socket = socket_find(subjects, &connection->id);
	struct subject *subject =
		socket ? NULL : subject_use(subjects, key_of(process, connection));

	if (!subject || (subjects->changed_us && subject->index < 0) ||
	    HASH_COUNT(subjects->sockets) == MOST_SOCKETS)
		return socket;
	socket = xalloc(sizeof(*socket));
	*socket = (struct seen_socket){ connection->id, subject, .standing = STANDING_NEW };
	HASH_ADD(hh, subjects->sockets, id, sizeof(socket->id), socket);
	return socket;
}

static void turns_flush(struct subjects *subjects, struct seen_socket *socket)
{
	for (struct turn *turn; (turn = socket->waiting); subjects->waiting_turns--) {
		if (socket->is_judged)
			half_add(&socket->subject->halves[turn->half], turn->took_us,
				 turn->segments, turn->bytes);
		socket->waiting = turn->next;
		free(turn);
	}
}

/* A healthy connection's many quick exchanges would hide the gain of one that stalls. */
static void socket_judge(struct subjects *subjects, struct seen_socket *socket)
{
	socket->is_judged = true;
	turns_flush(subjects, socket);
}

static uint64_t served_key(const struct process *process, uint16_t port)
{
	return findings_subject(process, &(struct endpoint){ .port = port }, ROLE_SERVER);
}

void subjects_add_request(struct subjects *subjects, int64_t began_us,
			  const struct request *request)
{
	struct subject *subject = subject_use(
		subjects, findings_subject(&request->process, &request->service, ROLE_CLIENT));
	int half = half_of(subjects, began_us, request->took_us);
	struct delayed delayed;

	if (!subject || half < 0 || half == AGAIN)
		return;
	delay_sums_add(&subject->delays[half], request);
	if (delay_sums_report(subject->delays[0], &delayed))
		subject->served_key = served_key(&request->process, delayed.port);
}

void subjects_add_exchange(struct subjects *subjects, int64_t began_us,
			   const struct exchange *exchange)
{
	struct seen_socket *socket =
		socket_use(subjects, &exchange->process, &exchange->connection);
	int half = half_of(subjects, began_us, exchange->took_us);
	bool is_changed = exchange->flags & NP_EXCHANGE_CHANGED;
	struct subject *server =
		exchange->connection.role == ROLE_SERVER && exchange->took_us && half >= 0 &&
				half != AGAIN
			? subject_use(subjects, served_key(&exchange->process,
							   exchange->connection.local.port))
			: NULL;
	struct np_conn_id far = id_of_peer(exchange->connection.id);
	const struct seen_socket *served =
		exchange->connection.role == ROLE_CLIENT ? socket_find(subjects, &far) : NULL;

	if (server)
		server->served[half]++;
	if (served && (served->stalls[BEFORE] || served->is_judged) && half >= 0 &&
	    exchange->took_us)
		half_add(&served->subject->clients[half], exchange->took_us, 0, 0);
	if (!socket)
		return;
	socket->subject->clears |= exchange->flags & NP_EXCHANGE_CLEARED;
	if (is_changed || !subjects->changed_us)
		socket->subject->is_on_host = exchange->flags & NP_EXCHANGE_ON_HOST;
	if (is_changed && exchange->made_in)
		socket->subject->made_in = *exchange->made_in;
	if (exchange->flags & NP_EXCHANGE_STREAM) {
		socket->conduct.streams = true;
		socket->subject->halves[1].changed_stream |= is_changed &&
							     socket->standing != STANDING_CURABLE &&
							     socket->standing != STANDING_NEW;
		return;
	}
	if (half < 0 || (half == AGAIN && is_changed))
		return;
	/* An exchange is told of at the start of the next, which may be after the restoring. */
	socket->has_option = is_changed || (subjects->ended_us && socket->has_option);
	if (is_changed && socket->standing == STANDING_NEW)
		socket_judge(subjects, socket);
	if (socket->is_judged) {
		half_add(&socket->subject->halves[half], exchange->took_us, exchange->segments,
			 exchange->bytes);
	} else if (subjects->waiting_turns < MOST_WAITING_TURNS) {
		socket->waiting =
			xcopy(&(struct turn){ socket->waiting, MIN(exchange->took_us, UINT32_MAX),
					      exchange->segments, exchange->bytes, half },
			      sizeof(struct turn));
		subjects->waiting_turns++;
	}
}

void subjects_add_stall(struct subjects *subjects, int64_t began_us, const struct stall *stall)
{
	struct seen_socket *socket = socket_use(subjects, &stall->writer, &stall->connection);
	int half = half_of(subjects, began_us, stall->held_us);

	/* The trial itself ends a socket's first hold, and the exchange has that time. */
	if (!socket || half < 0 || (half && stall->released_by == NP_RELEASED_NODELAY))
		return;
	if (half == AGAIN) {
		socket->subject->halves[AGAIN].stalls++;
		socket->subject->halves[AGAIN].stalled_us += stall->held_us;
		socket_judge(subjects, socket);
		return;
	}
	if (stall->impact == IMPACT_HARMLESS && !half)
		socket->conduct.stalled_us[IMPACT_HARMLESS] += stall->held_us;
	if (stall->impact == IMPACT_HARMLESS ||
	    cause_table[stall->cause].group != CAUSE_DELAYED_ACK ||
	    (half && socket->conduct.streams && stall->impact != IMPACT_BLOCKING))
		return;
	socket->stalls[half]++;
	*(half ? &socket->second_us : &socket->conduct.stalled_us[stall->impact]) += stall->held_us;
	if (stall->impact == IMPACT_BLOCKING ||
	    (subjects->changed_us && socket->standing != STANDING_SPARED))
		socket_judge(subjects, socket);
}

void subjects_settle(struct subjects *subjects)
{
	for (struct seen_socket *socket = subjects->sockets; socket; socket = socket->hh.next) {
		socket->standing = standing_of(&socket->conduct);
		socket->subject->is_mixed |= socket->standing == STANDING_SPARED;
		socket->subject->has_curable |= socket->standing == STANDING_CURABLE;
		if (socket->standing == STANDING_CURABLE)
			socket_judge(subjects, socket);
	}
}

struct subject *subjects_find(struct subjects *subjects, const struct finding *finding)
{
	struct subject *subject = subject_use(
		subjects, findings_subject(&finding->process, &finding->service, finding->role));

	if (subject)
		subject->many_ports |= finding->many_ports;
	return subject;
}

bool subjects_try(struct subjects *subjects, const struct finding *finding)
{
	struct subject *subject = subjects_find(subjects, finding);

	if (!subject || subjects->tried_count == MOST_TRIALS)
		return false;
	subject->index = (int)subjects->tried_count;
	subject->role = finding->role;
	if (finding->process.workload && finding->role == ROLE_CLIENT)
		subject->made_in = *finding->process.workload;
	subjects->tried[subjects->tried_count++] = subject;
	subject->trial = (struct trial){ .service = finding->service,
					 .before.stalls = finding->stalls,
					 .restored = true };
	memcpy(subject->trial.finding, finding->id, FINDING_ID_SIZE);
	memcpy(subject->trial.comm, finding->process.comm, NAME_SIZE);
	return true;
}

/* A program can have a stream and a conversation with one service. Only the second is touched. */
int subjects_choose(const struct subjects *subjects, const struct process *process,
		    const struct connection *connection)
{
	const struct seen_socket *socket = socket_find(subjects, &connection->id);
	const struct subject *subject = subject_find(subjects, key_of(process, connection));

	return subject && (!subject->is_mixed || (socket && socket->standing == STANDING_CURABLE))
		       ? subject->index
		       : -1;
}

static void socket_sum(const struct seen_socket *socket)
{
	struct half *halves = socket->subject->halves;

	/* A new connection that was changed at its first hold, and then never read. */
	halves[1].changed_stream |= socket->conduct.streams && socket->standing == STANDING_NEW &&
				    !socket->is_judged && !socket->subject->is_mixed;
	if (!socket->is_judged)
		return;
	halves[0].stalls += socket->stalls[0];
	halves[0].stalled_us += socket->conduct.stalled_us[IMPACT_BLOCKING] +
				socket->conduct.stalled_us[IMPACT_UNKNOWN];
	halves[0].blocked_us += socket->conduct.stalled_us[IMPACT_BLOCKING];
	halves[1].stalls += socket->stalls[1];
	halves[1].stalled_us += socket->second_us;
	halves[1].lasting_stalls += socket->has_option ? 0 : socket->stalls[1];
}

static void delays_report(struct subjects *subjects, struct subject *subject)
{
	struct delayed *halves[] = { &subject->trial.before.delayed,
				     &subject->trial.after.delayed };
	const struct subject *server =
		subject->delays[0] ? subject_use(subjects, subject->served_key) : NULL;

	for (int half = 0; server && half < 2; half++) {
		delay_sums_report(subject->delays[half], halves[half]);
		if (halves[half]->port != halves[0]->port)
			*halves[half] = (struct delayed){ .port = halves[0]->port };
		halves[half]->of =
			server->served[half] >= halves[half]->requests ? server->served[half] : 0;
	}
}

/* A reply that leaves sooner is no gain to a client that was busy, so its clock counts if it is
 * seen. */
static bool clients_take(struct subject *subject)
{
	for (int half = 0; half < HALVES; half++)
		if (subject->clients[half].times.count * 2 <= subject->halves[half].times.count)
			return subject->role == ROLE_CLIENT;
	for (int half = 0; half < HALVES; half++) {
		spread_clear(&subject->halves[half].times);
		subject->halves[half].times = subject->clients[half].times;
		subject->halves[half].squares = subject->clients[half].squares;
		subject->clients[half] = (struct half){};
	}
	return true;
}

void subjects_judge(struct subjects *subjects, int64_t began_us, int64_t now_us)
{
	for (const struct seen_socket *socket = subjects->sockets; socket; socket = socket->hh.next)
		socket_sum(socket);
	for (size_t i = 0; i < subjects->tried_count; i++) {
		struct subject *subject = subjects->tried[i];
		uint64_t findings_stalls = subject->trial.before.stalls;

		subject->halves[BEFORE].duration_us = subjects->changed_us - began_us;
		subject->halves[AFTER].duration_us = subjects->ended_us - subjects->changed_us;
		subject->halves[AGAIN].duration_us =
			subjects->again_us ? now_us - subjects->again_us : 0;
		trial_judge(subject->halves, clients_take(subject), &subject->trial);
		subject->trial.before.stalls = findings_stalls;
		delays_report(subjects, subject);
	}
}

static void subject_clear(struct subject *subject)
{
	for (int half = 0; half < HALVES; half++) {
		spread_clear(&subject->halves[half].times);
		spread_clear(&subject->clients[half].times);
	}
	delay_sums_free(subject->delays[BEFORE]);
	delay_sums_free(subject->delays[AFTER]);
}

void subjects_clear(struct subjects *subjects)
{
	HASH_DRAIN(subjects->sockets, socket, turns_flush(subjects, socket));
	HASH_DRAIN(subjects->by_key, subject, subject_clear(subject));
}

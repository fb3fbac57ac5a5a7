#include "trial/subjects.h"

#include "record/names.h"
#include "util/util.h"

#define MOST_SUBJECTS 4096
#define MOST_SOCKETS 65536

/* A socket that stalled in the first half. */
struct seen_socket {
	struct np_conn_id id;
	bool is_curable; /* Nagle made one of its stalls, and that was not harmless */
	UT_hash_handle hh;
};

static struct subject *subject_use(struct subjects *subjects, uint64_t key)
{
	struct subject *subject;

	HASH_FIND(hh, subjects->by_key, &key, sizeof(key), subject);
	if (subject || HASH_COUNT(subjects->by_key) == MOST_SUBJECTS)
		return subject;
	subject = xalloc(sizeof(*subject));
	subject->key = key;
	subject->index = -1;
	HASH_ADD(hh, subjects->by_key, key, sizeof(key), subject);
	return subject;
}

static struct subject *subject_of(struct subjects *subjects, const struct process *process,
				  const struct connection *connection)
{
	return subject_use(subjects, findings_subject(process, connection_service(connection),
						      connection->role));
}

/* What spans the change, or outlasts it, belongs to neither half. */
static struct half *half_of(struct subjects *subjects, struct subject *subject, int64_t began_us,
			    uint64_t took_us)
{
	if (!subject || (subjects->ended_us && began_us + (int64_t)took_us > subjects->ended_us))
		return NULL;
	if (!subjects->changed_us || began_us + (int64_t)took_us <= subjects->changed_us)
		return &subject->halves[0];
	return began_us >= subjects->changed_us ? &subject->halves[1] : NULL;
}

void subjects_add_exchange(struct subjects *subjects, int64_t began_us,
			   const struct exchange *exchange)
{
	struct half *half =
		half_of(subjects, subject_of(subjects, &exchange->process, &exchange->connection),
			began_us, exchange->took_us);

	if (half)
		half_add(half, exchange);
}

static struct seen_socket *socket_find(const struct subjects *subjects, const struct np_conn_id *id)
{
	struct seen_socket *socket;

	HASH_FIND(hh, subjects->sockets, id, sizeof(*id), socket);
	return socket;
}

void subjects_add_stall(struct subjects *subjects, int64_t began_us, const struct stall *stall)
{
	struct seen_socket *socket = socket_find(subjects, &stall->connection.id);
	struct half *half =
		half_of(subjects, subject_of(subjects, &stall->writer, &stall->connection),
			began_us, stall->held_us);
	bool is_curable = stall->impact != IMPACT_HARMLESS &&
			  cause_table[stall->cause].group == CAUSE_DELAYED_ACK;

	if (half && is_curable) {
		half->stalls++;
		half->stalled_us += stall->held_us;
	}
	/* From then on the helper has its own copy, and the two must choose alike. */
	if (subjects->changed_us)
		return;
	if (!socket && HASH_COUNT(subjects->sockets) < MOST_SOCKETS) {
		socket = xalloc(sizeof(*socket));
		socket->id = stall->connection.id;
		HASH_ADD(hh, subjects->sockets, id, sizeof(socket->id), socket);
	}
	if (socket)
		socket->is_curable |= is_curable;
}

bool subjects_try(struct subjects *subjects, const struct finding *finding)
{
	struct subject *subject = subject_use(
		subjects, findings_subject(&finding->process, &finding->service, finding->role));

	if (!subject || subjects->tried_count == MOST_TRIALS)
		return false;
	subject->index = (int)subjects->tried_count;
	subjects->tried[subjects->tried_count++] = subject;
	subject->trial = (struct trial){ .service = finding->service, .restored = true };
	memcpy(subject->trial.finding, finding->id, FINDING_ID_SIZE);
	memcpy(subject->trial.comm, finding->process.comm, NAME_SIZE);
	return true;
}

/* A program can have a stream and a conversation with one service. Only the second is touched. */
int subjects_choose(struct subjects *subjects, const struct process *process,
		    const struct connection *connection)
{
	const struct seen_socket *socket = socket_find(subjects, &connection->id);
	const struct subject *subject = subject_of(subjects, process, connection);

	return subject && (!socket || socket->is_curable) ? subject->index : -1;
}

void subjects_clear(struct subjects *subjects)
{
	HASH_DRAIN(
		subjects->by_key, subject,
		(spread_clear(&subject->halves[0].times), spread_clear(&subject->halves[1].times)));
	HASH_DRAIN(subjects->sockets, socket, );
}

#include "live/correlate/timeline.h"

#include <uthash.h>

#define MAX_HISTORIES 4096
#define FIRST_STEPS 16
#define RECENT_STEPS 16
#define EARLIER_CHANGES 3

/* Here a step's time is in nanoseconds on the kernel's clock. */
struct history {
	struct np_conn_id id;
	uint32_t pid;
	char comm[NP_COMM_LEN];
	bool first_round_given;
	uint64_t count;
	uint64_t read_until_ns; /* steps up to here belong to an earlier stall's round */
	struct step first[FIRST_STEPS];
	struct step recent[RECENT_STEPS];
	UT_hash_handle hh;
};

struct timelines {
	struct history *histories; /* the least recently used first */
};

struct timelines *timelines_new(void)
{
	return xalloc(sizeof(struct timelines));
}

void timelines_free(struct timelines *timelines)
{
	HASH_DRAIN(timelines->histories, history, );
	free(timelines);
}

static struct history *history_find(struct timelines *timelines, struct np_conn_id id)
{
	struct history *history;

	HASH_FIND(hh, timelines->histories, &id, sizeof(id), history);
	return history;
}

static struct history *history_use(struct timelines *timelines, struct np_conn_id id)
{
	struct history *history = history_find(timelines, id);

	if (!history && HASH_COUNT(timelines->histories) == MAX_HISTORIES)
		history = timelines->histories;
	if (history)
		HASH_DEL(timelines->histories, history);
	else
		history = xalloc(sizeof(*history));
	if (history->id.send != id.send || history->id.recv != id.recv)
		*history = (struct history){ .id = id };
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's list */
	HASH_ADD(hh, timelines->histories, id, sizeof(id), history);
	return history;
}

static void history_push(struct history *history, struct step step)
{
	if (history->count < FIRST_STEPS)
		history->first[history->count] = step;
	history->recent[history->count++ % RECENT_STEPS] = step;
}

/* A write is seen when it returns, after the segment that carried it. */
static void history_push_write(struct history *history, struct step write)
{
	for (uint64_t back = 1; back <= MIN(history->count, 3); back++) {
		const struct step *earlier =
			&history->recent[(history->count - back) % RECENT_STEPS];

		if (earlier->kind == STEP_WRITE)
			break;
		if (earlier->kind == STEP_SEGMENT && earlier->side == SIDE_WRITER)
			write.at_us = earlier->at_us - 1;
	}
	history_push(history, write);
}

/* In a history, SIDE_WRITER is its own end and SIDE_PEER the other. */
static void history_push_event(struct history *history, const struct np_step_event *event)
{
	struct step step = { .at_us = (int64_t)event->head.time_ns,
			     .kind = event->bytes ? STEP_SEGMENT : STEP_ACK,
			     .bytes = event->bytes,
			     .evidence = EVIDENCE_OBSERVED };

	switch (event->kind) {
	case NP_STEP_WRITE:
		step.kind = STEP_WRITE;
		history_push_write(history, step);
		return;
	case NP_STEP_ARRIVE:
		step.side = SIDE_PEER;
		break;
	case NP_STEP_READ:
		step.kind = STEP_READ;
		break;
	case NP_STEP_TIMER:
		step.kind = STEP_TIMER;
		break;
	case NP_STEP_SEND:
		break;
	default:
		return;
	}
	history_push(history, step);
}

void timelines_add(struct timelines *timelines, const struct np_step_event *event,
		   const struct ack_change *changes, size_t change_count)
{
	struct history *history = history_use(timelines, event->head.id);

	if (*event->comm) {
		history->pid = event->pid;
		memcpy(history->comm, event->comm, sizeof(history->comm));
	}
	for (size_t i = 0; i < change_count; i++) {
		const struct ack_change *change = &changes[i];
		bool of_mode = change->from != change->to;

		if (change->from == MODE_NONE)
			continue;
		history_push(history, (struct step){
					      .at_us = (int64_t)change->time_ns,
					      .kind = of_mode ? STEP_MODE : STEP_PINGPONG,
					      .evidence = change->evidence,
					      .reason = change->reason,
					      .on = of_mode ? change->to == MODE_QUICK
							    : change->state.flags & NP_ACK_PINGPONG,
					      .quick = change->state.quick,
				      });
	}
	history_push_event(history, event);
}

bool timelines_owner(struct timelines *timelines, struct np_conn_id id, struct np_process *owner)
{
	const struct history *history = history_find(timelines, id);

	if (!history || !*history->comm)
		return false;
	owner->pid = history->pid;
	memcpy(owner->comm, history->comm, sizeof(owner->comm));
	return true;
}

static struct step step_for_peer(struct step step)
{
	step.side = step.side == SIDE_WRITER ? SIDE_PEER : SIDE_WRITER;
	return step;
}

/* What led up to the round: the changes that put the peer in its mode, and its last reply. */
static void add_lead_in(struct round *round, const struct history *peer, uint64_t end,
			int64_t began)
{
	uint64_t oldest = peer->count - MIN(peer->count, RECENT_STEPS);
	struct step picked[EARLIER_CHANGES + 1];
	size_t count = 0, changes = 0;
	bool replied = false;

	for (uint64_t i = end; i-- > oldest;) {
		const struct step *step = &peer->recent[i % RECENT_STEPS];

		if (step->at_us <= (int64_t)peer->read_until_ns)
			break;
		if (step_changes_mode(step) && changes < EARLIER_CHANGES &&
		    step->reason != REASON_FIRST_DATA) {
			picked[count++] = *step;
			changes++;
		} else if (step->kind == STEP_SEGMENT && step->side == SIDE_WRITER && !replied &&
			   began - step->at_us < LEAD_IN_US * 1000LL) {
			picked[count++] = *step;
			replied = true;
		}
	}
	while (count)
		round_insert(round, step_for_peer(picked[--count]));
}

struct round *timelines_peer_steps(struct timelines *timelines, const struct np_hold_event *event)
{
	struct history *peer = history_find(timelines, id_of_peer(event->head.id));
	const struct np_hold *hold = &event->hold;
	int64_t began = (int64_t)(hold->blocker_sent_ns ? MIN(hold->blocker_sent_ns, hold->start_ns)
							: hold->start_ns);
	struct round *round = xalloc(sizeof(*round));
	const struct step *arrival = NULL;
	uint64_t at;

	if (!peer)
		return round;
	at = peer->count - MIN(peer->count, RECENT_STEPS);
	while (at < peer->count && peer->recent[at % RECENT_STEPS].at_us < began)
		at++;
	add_lead_in(round, peer, at, began);
	for (; at < peer->count; at++) {
		const struct step *step = &peer->recent[at % RECENT_STEPS];

		if (step->at_us > (int64_t)event->head.time_ns || step->kind == STEP_WRITE)
			continue;
		if (step->side == SIDE_PEER) {
			arrival = step->kind == STEP_SEGMENT ? step : arrival;
			continue;
		}
		if (step->kind == STEP_TIMER && arrival)
			round_insert(round, (struct step){ .at_us = arrival->at_us,
							   .kind = STEP_ACK_PUT_OFF,
							   .side = SIDE_PEER,
							   .evidence = EVIDENCE_OBSERVED });
		round_insert(round, step_for_peer(*step));
	}
	peer->read_until_ns = event->head.time_ns;
	round_rebase(round, (int64_t)hold->start_ns, 1000);
	return round;
}

/* The time of the peer's answer to this end's first write, or 0 if there was none. */
static int64_t first_answer_ns(const struct history *writer, int64_t *first_write_ns)
{
	*first_write_ns = 0;
	for (size_t i = 0; i < MIN(writer->count, FIRST_STEPS); i++) {
		const struct step *step = &writer->first[i];

		if (step->kind == STEP_WRITE && !*first_write_ns)
			*first_write_ns = step->at_us;
		else if (*first_write_ns && step->kind == STEP_SEGMENT && step->side == SIDE_PEER)
			return step->at_us;
	}
	return 0;
}

/* Whether the steps that are kept of this end reach as far as `time_ns`. */
static bool first_steps_reach(const struct history *history, int64_t time_ns)
{
	return history->count <= FIRST_STEPS || history->first[FIRST_STEPS - 1].at_us >= time_ns;
}

struct round *timelines_first_round(struct timelines *timelines, const struct np_hold_event *event)
{
	struct history *writer = history_find(timelines, event->head.id);
	const struct history *peer = history_find(timelines, id_of_peer(event->head.id));
	int64_t first_write_ns, answer_ns;
	struct round *round;

	if (!writer || writer->first_round_given)
		return NULL;
	writer->first_round_given = true;
	answer_ns = first_answer_ns(writer, &first_write_ns);
	if (!answer_ns || answer_ns > (int64_t)event->hold.start_ns)
		return NULL;
	if (peer && !first_steps_reach(peer, answer_ns))
		peer = NULL;
	round = xalloc(sizeof(*round));
	/* Each end tells of its own segments, unless only one is in sight. */
	for (size_t i = 0; i < MIN(writer->count, FIRST_STEPS); i++) {
		const struct step *step = &writer->first[i];

		if (step->at_us <= answer_ns && !step_changes_mode(step) &&
		    step->kind != STEP_READ && (step->side == SIDE_WRITER || !peer))
			round_insert(round, *step);
	}
	for (size_t i = 0; peer && i < MIN(peer->count, FIRST_STEPS); i++) {
		const struct step *step = &peer->first[i];

		if (step->at_us <= answer_ns && step->side == SIDE_WRITER &&
		    step->kind != STEP_WRITE && step->kind != STEP_READ)
			round_insert(round, step_for_peer(*step));
	}
	/* The handshake's last ACK. */
	while (round->count && round->steps[0].kind == STEP_ACK)
		memmove(round->steps, round->steps + 1, --round->count * sizeof(*round->steps));
	round_rebase(round, first_write_ns, 1000);
	return round;
}

#include "live/correlate/precedents.h"

#include <sys/param.h>
#include <uthash.h>

#include "util/util.h"

#define MOST_KINDS 1024
#define OWNERS 2048
#define ENOUGH 3  /* stalls of a kind, after which it is no longer new */
#define RECENT 32 /* stalls, over which a mean is taken */
#define CLOSE_NS 1000000

/* Compared as bytes. */
struct kind {
	uint32_t cgroup[NP_HIERARCHIES];
	char comm[NP_COMM_LEN];
	uint8_t address[16];
	uint16_t port;
	uint8_t accepted;
	uint8_t held_by; /* none for the holds that only a hint shows */
};

struct precedent {
	struct kind kind;
	struct backoff backoff;
	uint32_t seen;
	uint64_t seen_ns;
	uint32_t single_writes; /* in a row */
	int64_t late_ns;	/* from the segment before the hold to its first write */
	uint8_t held_by, released_by;
	uint32_t alike; /* stalls in a row with the impact of the last, which follows */
	struct stall last;
	UT_hash_handle hh;
};

/* One can push out another. */
struct owner {
	uint64_t key;
	struct np_process process;
	bool is_shared; /* by programs of different names */
};

struct precedents {
	struct precedent *by_kind; /* used longest ago first */
	struct spells spells;
	struct owner owners[2][OWNERS]; /* by connection, and by service */
};

struct precedents *precedents_new(void)
{
	return xalloc(sizeof(struct precedents));
}

void precedents_free(struct precedents *precedents)
{
	HASH_DRAIN(precedents->by_kind, precedent, );
	free(precedents);
}

const struct spells *precedents_spells(const struct precedents *precedents)
{
	return &precedents->spells;
}

static struct owner *owner_at(struct precedents *precedents, uint64_t key, bool by_service)
{
	return &precedents->owners[by_service][hash_words(&key, sizeof(key)) % OWNERS];
}

/* An end is known by its connection, or else as one of those that its cgroup has to a service. */
static uint64_t owner_key(struct np_conn_id id, const struct np_tuple *tuple,
			  const struct np_process *process, bool by_service)
{
	if (!by_service)
		return (uint64_t)id.send << 32 | id.recv;
	return (uint64_t)process->cgroup[NP_CGROUP_V2] << 32 |
	       (tuple->accepted ? tuple->local_port
				: hash_words(tuple->remote, sizeof(tuple->remote)) << 16 |
					  tuple->remote_port);
}

static void owner_learn(struct precedents *precedents, struct np_conn_id id,
			const struct np_tuple *tuple, const struct np_process *process)
{
	for (int by_service = 0; by_service <= !!*process->comm; by_service++) {
		uint64_t key = owner_key(id, tuple, process, by_service);
		struct owner *owner = owner_at(precedents, key, by_service);
		bool is_shared = by_service && owner->key == key &&
				 (owner->is_shared ||
				  strncmp(owner->process.comm, process->comm, NP_COMM_LEN) != 0);

		if (*process->comm || owner->key != key)
			*owner = (struct owner){ key, *process, is_shared };
		if (by_service)
			owner->process.pid = owner->process.tid = 0;
	}
}

void precedents_add_owner(struct precedents *precedents, const struct np_owner_event *event)
{
	owner_learn(precedents, event->head.id, &event->tuple, &event->owner);
}

void precedents_name(struct precedents *precedents, struct np_conn_id id,
		     const struct np_tuple *tuple, struct np_process *process)
{
	for (int by_service = 0; !*process->comm && by_service < 2; by_service++) {
		uint64_t key = owner_key(id, tuple, process, by_service);
		const struct owner *owner = owner_at(precedents, key, by_service);

		if (owner->key == key && !owner->is_shared)
			*process = owner->process;
	}
}

static struct precedent *precedent_use(struct precedents *precedents,
				       const struct np_hold_event *event, uint8_t held_by)
{
	const struct np_tuple *tuple = &event->tuple;
	struct kind kind = { .port = MIN(tuple->accepted ? tuple->local_port : tuple->remote_port,
					 FIRST_EPHEMERAL_PORT),
			     .accepted = tuple->accepted,
			     .held_by = held_by };
	struct precedent *precedent;

	memcpy(kind.cgroup, event->hold.writer.cgroup, sizeof(kind.cgroup));
	memcpy(kind.comm, event->hold.writer.comm, strnlen(event->hold.writer.comm, NP_COMM_LEN));
	memcpy(kind.address, tuple->accepted ? tuple->local : tuple->remote, sizeof(kind.address));
	/* Such a hint is surely of a hold, and any like it by the same program will say which. */
	if (!held_by && !event->hold.blocker_sent_ns)
		memset(kind.address, 0,
		       offsetof(struct kind, held_by) - offsetof(struct kind, address));
	HASH_FIND(hh, precedents->by_kind, &kind, sizeof(kind), precedent);
	if (!precedent && HASH_COUNT(precedents->by_kind) == MOST_KINDS)
		precedent = precedents->by_kind;
	if (precedent)
		HASH_DEL(precedents->by_kind, precedent);
	else
		precedent = xalloc(sizeof(*precedent));
	if (memcmp(&precedent->kind, &kind, sizeof(kind)) != 0)
		*precedent = (struct precedent){ .kind = kind };
	HASH_ADD(hh, precedents->by_kind, kind, sizeof(kind), precedent);
	return precedent;
}

/* Whether a sentinel is there when such a hold ends. */
static bool ends_in_sight(const struct np_hold_event *event)
{
	return event->released_by == NP_RELEASED_ACK || event->released_by == NP_RELEASED_TIMER ||
	       event->released_by == NP_RELEASED_CLOSE || event->released_by == NP_RELEASED_NONE;
}

static struct precedent *precedent_of(struct precedents *precedents,
				      const struct np_hold_event *event)
{
	return precedent_use(precedents, event,
			     ends_in_sight(event) ? event->hold.held_by : NP_HELD_NONE);
}

static void precedent_learn(struct precedent *precedent, const struct np_hold_event *event)
{
	const struct np_hold *hold = &event->hold;
	int64_t late_ns = hold->blocker_sent_ns
				  ? MAX((int64_t)(hold->start_ns - hold->blocker_sent_ns), 0)
				  : 0;

	precedent->seen = MIN(precedent->seen + 1, RECENT);
	precedent->late_ns += (late_ns - precedent->late_ns) / precedent->seen;
	precedent->single_writes =
		hold->writes == 1 ? MIN(precedent->single_writes + 1, RECENT) : 0;
	precedent->seen_ns = event->head.time_ns;
	precedent->held_by = hold->held_by;
	precedent->released_by = event->released_by;
}

void precedents_add_hold(struct precedents *precedents, const struct np_hold_event *event)
{
	struct np_hold_event named = *event;
	uint64_t now_ns = event->head.time_ns;
	struct precedent *precedent;

	owner_learn(precedents, event->head.id, &event->tuple, &event->hold.writer);
	precedents_name(precedents, event->head.id, &event->tuple, &named.hold.writer);
	if (!event->hold.held_by) {
		spells_hint(&precedents->spells, !event->hold.blocker_sent_ns, now_ns);
		return;
	}
	precedent = precedent_of(precedents, &named);
	if (event->hold.flags & NP_HOLD_UNSEEN) {
		spells_ask(&precedents->spells, &precedent->backoff, now_ns);
		return;
	}
	if (!ends_in_sight(event))
		spells_insist(&precedents->spells, now_ns);
	else if (precedent->seen < ENOUGH)
		spells_prolong(&precedents->spells, &precedent->backoff, now_ns);
	else
		spells_postpone(&precedent->backoff, now_ns);
	precedent_learn(precedent, event);
}

static bool bounds_agree(const struct np_hold_event *event)
{
	const struct np_hold *hold = &event->hold;

	return (int64_t)(hold->last_write_ns - hold->start_ns) <=
	       (int64_t)MAX((event->head.time_ns - hold->start_ns) / 20, CLOSE_NS);
}

/* A one-way hold may be of a stream, which only the count of its writes would show. */
bool precedents_suffice(struct precedents *precedents, struct np_hold_event *event)
{
	precedents_name(precedents, event->head.id, &event->tuple, &event->hold.writer);
	if (!event->hold.held_by)
		return precedent_of(precedents, event)->seen_ns > event->head.time_ns;
	return *event->hold.writer.comm &&
	       ((bounds_agree(event) && !(event->hold.flags & NP_HOLD_ONE_WAY)) ||
		precedent_of(precedents, event)->alike >= ENOUGH);
}

struct precedent *precedents_settle(struct precedents *precedents, struct np_hold_event *event,
				    uint64_t min_us)
{
	struct np_hold *hold = &event->hold;
	uint64_t latest_ns = MAX(hold->last_write_ns, hold->start_ns);
	struct precedent *precedent;

	precedents_name(precedents, event->head.id, &event->tuple, &hold->writer);
	precedent = precedent_of(precedents, event);
	if (!(hold->flags & NP_HOLD_UNSEEN))
		return precedent;
	if (!hold->held_by) {
		hold->held_by = precedent->held_by;
		if (hold->blocker_sent_ns)
			hold->seq = hold->end_seq - precedent->last.bytes;
		hold->last_write_ns = event->head.time_ns - precedent->last.idle_us * 1000ULL;
		event->released_by = precedent->released_by;
		return precedent->seen_ns > event->head.time_ns ? precedent : NULL;
	}
	if (precedent->single_writes >= MIN(precedent->seen, ENOUGH) && precedent->seen &&
	    !(hold->flags & NP_HOLD_STIRRED))
		hold->start_ns = latest_ns;
	else if (precedent->seen && hold->blocker_sent_ns)
		hold->start_ns = MIN(hold->start_ns + precedent->late_ns, latest_ns);
	/* With no precedent, the bytes must have waited long enough even since the last write. */
	return (int64_t)(event->head.time_ns - (precedent->seen ? hold->start_ns : latest_ns)) >=
			       (int64_t)min_us * 1000
		       ? precedent
		       : NULL;
}

void precedent_share(struct precedent *precedent, struct stall *stall)
{
	const struct stall *last = &precedent->last;

	/* The end of a spell can hide what follows its last stall, which then says little. */
	if (!stall->upper_bound && stall->impact == IMPACT_UNKNOWN &&
	    last->impact != IMPACT_UNKNOWN && precedent->alike >= 2 * ENOUGH) {
		precedent->alike /= 2;
		return;
	}
	if (!stall->upper_bound) {
		precedent->alike =
			stall->impact == last->impact ? MIN(precedent->alike + 1, RECENT) : 1;
		precedent->last = *stall;
		return;
	}
	if (stall->bytes == last->bytes && stall->ahead_bytes == last->ahead_bytes) {
		stall->writes = last->writes;
		memcpy(stall->write_bytes, last->write_bytes, sizeof(stall->write_bytes));
		stall->previous_write_bytes = last->previous_write_bytes;
		stall->one_call = last->one_call;
	}
	if (stall->impact == IMPACT_UNKNOWN && precedent->alike >= ENOUGH) {
		stall->impact = last->impact;
		stall->basis = last->basis;
	}
}

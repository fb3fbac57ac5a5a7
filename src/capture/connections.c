
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_words(key, size))

#include <netinet/in.h>
#include <uthash.h>
#include <utlist.h>

#include "capture/direction.h"
#include "record/impact.h"

/* Of each of the things that connections share. One can push out another. */
#define REMEMBERED 4096
#define NEIGHBOURS 16 /* the connections last used, among which a relay's other one is sought */
#define ETHERNET_MSS 1460
#define LOOPBACK_MSS 65495

struct ends {
	struct endpoint each[2]; /* the lower first */
	uint32_t unused;
};

struct conversation {
	struct ends ends;
	int server; /* which of them */
	int64_t used_ns;
	struct direction from[2];
	struct conversation *prev, *next;
	UT_hash_handle hh;
};

struct memo {
	uint64_t key;
	int64_t value;
};

struct connections {
	struct sink *sink;
	struct summary *summary;
	struct conversation *by_ends;
	struct conversation *by_use; /* still for longest first */
	int64_t tick_ns;
	struct memo loops[REMEMBERED], stalls[REMEMBERED], services[REMEMBERED];
};

struct connections *connections_new(struct sink *sink, struct summary *summary)
{
	struct connections *all = xalloc(sizeof(*all));

	all->sink = sink;
	all->summary = summary;
	all->tick_ns = NS(LONGEST_TICK_US);
	return all;
}

static struct memo *memo_of(struct memo *memos, uint64_t key)
{
	struct memo *memo = &memos[hash_words(&key, sizeof(key)) % REMEMBERED];

	if (memo->key != key)
		*memo = (struct memo){ .key = key };
	return memo;
}

static uint64_t address_hash(const struct endpoint *end)
{
	return hash_words(end->address, sizeof(end->address));
}

/* Without a handshake a connection may show only late ACKs, so others between its hosts help. */
static int64_t loop_of(struct connections *all, const struct conversation *talk, int side)
{
	const struct endpoint *ends = talk->ends.each;
	struct memo *memo =
		memo_of(all->loops, address_hash(&ends[side]) << 32 | address_hash(&ends[!side]));
	int64_t loop_ns = talk->from[side].loop_ns;

	if (loop_ns && (!memo->value || loop_ns < memo->value))
		memo->value = loop_ns;
	return talk->from[0].has_syn && talk->from[1].has_syn ? loop_ns : memo->value;
}

static uint32_t mss_of(const struct conversation *talk, int side)
{
	const struct endpoint *ends = talk->ends.each;
	bool is_local = !memcmp(ends[0].address, ends[1].address, sizeof(ends->address));
	uint32_t mss = MIN(talk->from[0].mss, talk->from[1].mss);

	if (mss <= 64)
		mss = is_local ? LOOPBACK_MSS : ETHERNET_MSS;
	return mss - talk->from[side].option_bytes;
}

/* Whether `other` released as many bytes to this sender's host just before N, and still waits. */
static bool feeds(const struct conversation *other, const struct conversation *talk, int side)
{
	const struct episode *due = &talk->from[side].due;
	const struct endpoint *sender = &talk->ends.each[side];

	if (!memcmp(&other->ends.each[other->server], &talk->ends.each[talk->server],
		    sizeof(*sender)))
		return false;
	for (int from = 0; from < 2; from++) {
		const struct episode *fed = &other->from[from].due;

		if (fed->bytes == due->bytes && fed->frames[2] < due->frames[2] &&
		    due->released_ns - fed->released_ns <= NS(RELEASE_US) &&
		    !memcmp(other->ends.each[!from].address, sender->address,
			    sizeof(sender->address)))
			return true;
	}
	return false;
}

/* A relay's two ACK timers fire on one tick, and a fast host forwards as soon as it releases. */
static bool is_fed(const struct connections *all, const struct conversation *talk, int side)
{
	const struct conversation *other = all->by_use;

	for (int i = 0; i < NEIGHBOURS; i++) {
		other = other->prev;
		if (feeds(other, talk, side))
			return true;
		if (other == all->by_use)
			break;
	}
	return false;
}

static struct connection connection_of(const struct conversation *talk, int side)
{
	struct connection connection = { .local = talk->ends.each[side],
					 .remote = talk->ends.each[!side],
					 .role = side == talk->server ? ROLE_SERVER : ROLE_CLIENT };

	if (talk->from[0].has_syn && talk->from[1].has_syn)
		connection.id = (struct np_conn_id){ talk->from[side].first_seq,
						     talk->from[!side].first_seq };
	return connection;
}

static void suspect_send(struct connections *all, const struct conversation *talk, int side,
			 const struct path *path)
{
	const struct episode *due = &talk->from[side].due;
	struct record record = { .type = RECORD_SUSPECTED_STALL, .time_us = due->acked_ns / 1000 };

	record.suspect = (struct suspect){
		.receiver.ack_delay_us =
			(due->acked_ns - due->sent_ns - path->receiver_loop_ns) / 1000,
		.connection = connection_of(talk, !side),
		.seq = due->seq,
	};
	memcpy(record.suspect.frames, due->frames, sizeof(due->frames));
	all->sink->put(all->sink, &record);
}

/* The hold began after B left, and ended when A arrived. */
static void stall_send(struct connections *all, const struct conversation *talk, int side,
		       const struct path *path, struct stall *stall)
{
	const struct episode *due = &talk->from[side].due;
	struct record record = { .type = RECORD_STALL, .time_us = due->sent_ns / 1000 };

	stall->connection = connection_of(talk, side);
	stall->seq = due->seq;
	stall->bytes = due->bytes;
	stall->held_us = (MAX(due->released_ns, due->acked_ns) - due->sent_ns) / 1000;
	stall->upper_bound = true;
	if (path->receiver_loop_ns)
		stall->min_rtt_us =
			MIN((path->sender_loop_ns + path->receiver_loop_ns) / 1000 + 1, INT32_MAX);
	stall->held_by = NP_HELD_NAGLE;
	stall->released_by = NP_RELEASED_ACK;
	stall->cause =
		path->receiver_loop_ns && due->acked_ns - due->sent_ns - path->receiver_loop_ns >=
						  NS(CAPTURED_DELACK_US)
			? CAUSE_DELAYED_ACK
			: CAUSE_OTHER;
	stall->ahead_bytes = due->ahead_bytes;
	stall->reply_us = stall->followed_by == SEQUEL_REPLY ? stall->followed_us : 0;
	memcpy(stall->frames, due->frames, sizeof(due->frames));
	impact_judge(stall);
	record.stall = *stall;
	all->sink->put(all->sink, &record);
}

/* Once it is known what followed N. `packet` is NULL if nothing did. */
static void due_settle(struct connections *all, struct conversation *talk, int side,
		       enum sequel sequel, const struct packet *packet)
{
	struct direction *sender = &talk->from[side];
	struct episode *due = &sender->due;
	enum judgement judgement;
	struct path path;

	if (!due->bytes)
		return;
	path = (struct path){ loop_of(all, talk, side), loop_of(all, talk, !side), all->tick_ns,
			      mss_of(talk, side), is_fed(all, talk, side) };
	judgement =
		direction_judge(sender, &path, sequel == SEQUEL_WRITE && sender->una == due->seq);
	/* On both sides of a NAT, one connection has two sets of addresses. */
	if (judgement && memo_of(all->stalls, (uint64_t)due->seq << 32 | due->peer_seq)->value++)
		judgement = JUDGED_NOTHING;
	if (judgement == JUDGED_SUSPECT)
		suspect_send(all, talk, side, &path);
	if (judgement == JUDGED_STALL) {
		int64_t after_ns =
			packet ? MAX(packet->time_ns - due->released_ns, 0) + path.sender_loop_ns
			       : 0;

		stall_send(
			all, talk, side, &path,
			&(struct stall){ .followed_by = sequel,
					 .followed_us = MIN((after_ns + 999) / 1000, UINT32_MAX) });
	}
	*due = (struct episode){};
}

/* So that a baseline knows what was in use. */
static void activity_send(struct connections *all, const struct conversation *talk, int side)
{
	struct record record = { .type = RECORD_ACTIVITY, .time_us = talk->used_ns / 1000 };
	struct activity *activity = &record.activity;

	activity->service = talk->ends.each[talk->server];
	activity->role = side == talk->server ? ROLE_SERVER : ROLE_CLIENT;
	if (!memo_of(all->services, address_hash(&activity->service) << 32 | activity->role << 16 |
					    MIN(activity->service.port, FIRST_EPHEMERAL_PORT))
		     ->value++)
		all->sink->put(all->sink, &record);
}

static void conversation_end(struct connections *all, struct conversation *talk)
{
	bool is_whole = talk->from[0].is_seen && talk->from[1].is_seen;

	for (int side = 0; side < 2; side++) {
		due_settle(all, talk, side, SEQUEL_NONE, NULL);
		if (is_whole && talk->from[side].has_data)
			activity_send(all, talk, side);
	}
	if (talk->from[0].has_data || talk->from[1].has_data) {
		all->summary->connections++;
		all->summary->one_way_connections += !is_whole;
	}
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list and the hash agree */
	HASH_DEL(all->by_ends, talk);
	DL_DELETE(all->by_use, talk);
	free(talk);
}

/* Without a handshake, the lower port is taken for the server's. */
static struct conversation *conversation_begin(struct connections *all, const struct ends *ends,
					       int side, const struct packet *packet)
{
	struct conversation *talk = xalloc(sizeof(*talk));

	if (HASH_COUNT(all->by_ends) == OPEN_CONNECTIONS) {
		all->summary->lost += packet->time_ns - all->by_use->used_ns < NS(IN_USE_US);
		conversation_end(all, all->by_use);
	}
	talk->ends = *ends;
	talk->server = ends->each[1].port < ends->each[0].port;
	if (packet->flags & TCP_SYN)
		talk->server = packet->flags & TCP_ACK ? side : !side;
	HASH_ADD(hh, all->by_ends, ends, sizeof(*ends), talk);
	DL_APPEND(all->by_use, talk);
	return talk;
}

/* NULL for a packet that is no reason to follow a connection, such as the last ACK of one. */
static struct conversation *conversation_of(struct connections *all, const struct packet *packet,
					    int side)
{
	struct conversation *talk;
	struct ends ends = {};

	ends.each[side] = packet->source;
	ends.each[!side] = packet->destination;
	HASH_FIND(hh, all->by_ends, &ends, sizeof(ends), talk);
	if (talk && (packet->flags & TCP_SYN) && talk->from[side].is_seen &&
	    talk->from[side].first_seq != packet->seq + 1) {
		conversation_end(all, talk);
		talk = NULL;
	}
	if (!talk)
		return packet->bytes || (packet->flags & TCP_SYN)
			       ? conversation_begin(all, &ends, side, packet)
			       : NULL;
	DL_DELETE(all->by_use, talk);
	DL_APPEND(all->by_use, talk);
	return talk;
}

void connections_add(struct connections *all, const struct packet *packet)
{
	int side = memcmp(&packet->source, &packet->destination, sizeof(packet->source)) > 0;
	struct conversation *talk = conversation_of(all, packet, side);
	struct direction *from, *to;
	int64_t loop_ns;

	while (packet->time_ns % all->tick_ns)
		all->tick_ns /= 10;
	if (!talk)
		return;
	from = &talk->from[side];
	to = &talk->from[!side];
	loop_ns = from->loop_ns;
	talk->used_ns = packet->time_ns;
	direction_acknowledge(to, from, packet);
	if (from->loop_ns != loop_ns)
		loop_of(all, talk, side);
	if ((packet->flags & TCP_RST) ||
	    ((packet->bytes || (packet->flags & TCP_FIN)) && seq_after(packet->ack, to->due.seq)))
		due_settle(all, talk, !side, packet->bytes ? SEQUEL_REPLY : SEQUEL_CLOSE, packet);
	if (direction_moves_on(from, packet))
		due_settle(all, talk, side, SEQUEL_WRITE, packet);
	if (packet->bytes && !(packet->flags & TCP_SYN))
		from->option_bytes = packet->option_bytes;
	direction_send(from, packet, mss_of(talk, side));
	from->window = packet->window;
	from->has_window = !(packet->flags & TCP_SYN);
	if ((packet->flags & TCP_RST) || (from->has_fin && to->has_fin))
		conversation_end(all, talk);
}

void connections_finish(struct connections *all)
{
	while (all->by_use)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of utlist's list */
		conversation_end(all, all->by_use);
	free(all);
}

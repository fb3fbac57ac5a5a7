#include "findings/tally.h"

#include "record/names.h"
#include "record/round.h"

#define FEWEST_WAITS 3 /* one or two can be chance */

/* The first that is known stands for them all. */
static void process_keep(struct process *kept, const struct process *process)
{
	if (kept->pid || *kept->comm)
		return;
	free((void *)kept->workload);
	*kept = *process;
	kept->tid = 0;
	if (process->workload)
		kept->workload = xcopy(process->workload, sizeof(*process->workload));
}

static void writer_add(struct tally *tally, const struct process *process,
		       const struct connection *connection)
{
	const struct endpoint *service = connection_service(connection);
	size_t at = 0;

	if (!tally->service.port) {
		tally->remote = connection->remote;
		tally->local = connection->local;
		tally->service = *service;
	}
	tally->many_ports |= service->port != tally->service.port;
	process_keep(&tally->process, process);
	while (at < FINDING_PIDS && tally->pids[at] && tally->pids[at] != process->pid)
		at++;
	if (at < FINDING_PIDS && process->pid)
		tally->pids[at] = process->pid;
	tally->more_pids |= at == FINDING_PIDS && process->pid;
}

/* Returns the place for a round of a shape that is new, if there is one. */
static struct round **round_count(struct tally *tally, uint64_t shape, uint32_t count)
{
	for (size_t i = 0; i < FINDING_ROUNDS; i++) {
		if (tally->rounds[i].round && tally->rounds[i].shape != shape)
			continue;
		tally->rounds[i].shape = shape;
		tally->rounds[i].repeats += count;
		return tally->rounds[i].round ? NULL : &tally->rounds[i].round;
	}
	return NULL;
}

static void rounds_add(struct tally *tally, const struct stall *stall, uint32_t count)
{
	struct round **place =
		round_count(tally, stall->round ? round_shape(stall->round) : 0, count);

	if (place && stall->round) {
		*place = xcopy(stall->round, sizeof(**place));
	} else if (place) {
		*place = xalloc(sizeof(**place));
		round_complete(*place, stall);
	}
	if (stall->first_round && !tally->first_round)
		tally->first_round = xcopy(stall->first_round, sizeof(*stall->first_round));
}

static void peer_add(struct tally *tally, const struct peer *peer)
{
	process_keep(&tally->peer, &peer->process);
	if (!*tally->peer_host)
		memcpy(tally->peer_host, peer->host, sizeof(tally->peer_host));
	tally->many_peers |= peer->process.pid && peer->process.pid != tally->peer.pid;
	tally->tunnel |= peer->tunnel;
	tally->peers_seen++;
	tally->peers_with_unread += peer->unread_bytes > 0;
	tally->unread_bytes = MAX(tally->unread_bytes, peer->unread_bytes);
	tally->rcvlowat = MAX(tally->rcvlowat, peer->rcvlowat);
	tally->peers_with_nodelay += peer->nodelay;
	tally->peers_with_quickack += peer->quickack;
	tally->reasons[peer->reason]++;
	tally->ack_delays += peer->ack_delay_us > 0;
	tally->ack_delay_total_us += peer->ack_delay_us;
}

static void rtt_add(struct tally *tally, uint32_t rtt_us)
{
	if (rtt_us && (!tally->min_rtt_us || rtt_us < tally->min_rtt_us))
		tally->min_rtt_us = rtt_us;
}

/* A recording may give an impact with a basis from a later release, or none. */
static enum basis basis_of(const struct stall *stall)
{
	static const enum basis bare[IMPACT_COUNT] = { BASIS_NONE, BASIS_SAID_BLOCKING,
						       BASIS_UNDECIDED, BASIS_SAID_HARMLESS };

	return basis_table[stall->basis].impact == stall->impact ? stall->basis
								 : bare[stall->impact];
}

static void frames_add(struct tally *tally, const uint32_t frames[3])
{
	if (frames[0] && !tally->frames)
		tally->frames = xalloc(FINDING_FRAMES * sizeof(*frames));
	for (int i = 0; frames[0] && i < 3 && tally->frame_count < FINDING_FRAMES; i++)
		if (!tally->frame_count || tally->frames[tally->frame_count - 1] != frames[i])
			tally->frames[tally->frame_count++] = frames[i];
}

void tally_add_stall(struct tally *tally, const struct stall *stall, uint32_t count)
{
	uint64_t weight = (stall->held_us + 1) * count;

	spread_add(&tally->durations, stall->held_us, count);
	tally->cause_stalls[stall->cause] += count;
	tally->cause_us[stall->cause] += weight;
	tally->bases[basis_of(stall)] += count;
	tally->basis_us[basis_of(stall)] += weight;
	tally->stalled_exchanges += stall->earlier_stalls ? 0 : count;
	if (stall->ahead_us <= BACK_TO_BACK_US && (stall->writes || !stall->upper_bound))
		tally->back_to_back_us += weight;
	tally->observed += stall->evidence == EVIDENCE_OBSERVED ? count : 0;
	tally->upper_bounds += stall->upper_bound ? count : 0;
	tally->replies_waiting += stall->reply_us || stall->followed_by == SEQUEL_REPLY ? count : 0;
	tally->release_us[stall->released_by] += weight;
	rtt_add(tally, stall->min_rtt_us);
	sites_add(&tally->sites, stall);
	frames_add(tally, stall->frames);
	if (stall->frames[0] && stall->connection.role == ROLE_CLIENT)
		memcpy(tally->sender.address, stall->connection.local.address,
		       sizeof(tally->sender.address));
	writer_add(tally, &stall->writer, &stall->connection);
	if (stall->peer)
		peer_add(tally, stall->peer);
	rounds_add(tally, stall, count);
}

void tally_add_wait(struct tally *tally, const struct suspect *suspect, uint32_t count)
{
	tally->awaited[suspect->sender_awaited] += count;
	spread_add(&tally->durations, suspect->receiver.ack_delay_us, count);
	writer_add(tally, &suspect->sender, &suspect->connection);
	peer_add(tally, &suspect->receiver);
	frames_add(tally, suspect->frames);
	tally->sndbuf = MAX(tally->sndbuf, suspect->sender_sndbuf);
}

static void traffic_add(struct np_traffic *into, const struct np_traffic *from)
{
	into->writes += from->writes;
	into->bytes += from->bytes;
	into->segments_out = MIN((uint64_t)into->segments_out + from->segments_out, UINT32_MAX);
	into->segments_in = MIN((uint64_t)into->segments_in + from->segments_in, UINT32_MAX);
	into->header_bytes = MAX(into->header_bytes, from->header_bytes);
	into->nodelay |= from->nodelay;
	into->sndbuf = MAX(into->sndbuf, from->sndbuf);
	into->sndbuf_limited_us += from->sndbuf_limited_us;
}

void tally_add_traffic(struct tally *tally, const struct traffic *traffic)
{
	traffic_add(&tally->traffic, &traffic->counts);
	writer_add(tally, &traffic->writer, &traffic->connection);
}

void tally_clear(struct tally *tally)
{
	spread_clear(&tally->durations);
	free((void *)tally->process.workload);
	free((void *)tally->peer.workload);
	sites_clear(&tally->sites);
	free(tally->first_round);
	free(tally->frames);
	free(tally->via);
	delay_sums_free(tally->delays);
	for (size_t i = 0; i < FINDING_ROUNDS; i++)
		free(tally->rounds[i].round);
	*tally = (struct tally){};
}

/* Index 0 stands for "none", and wins only if there is nothing else. */
static size_t most_common(const uint64_t *counts, size_t size)
{
	size_t best = 0;

	for (size_t i = 1; i < size; i++)
		if (counts[i] > (best ? counts[best] : 0))
			best = i;
	return best;
}

static void peer_report(const struct tally *tally, struct peer *peer)
{
	peer->process = tally->peer;
	peer->tunnel = tally->tunnel;
	memcpy(peer->host, tally->peer_host, sizeof(peer->host));
	peer->ack_delay_us = tally->ack_delays ? tally->ack_delay_total_us / tally->ack_delays : 0;
	peer->reason = most_common(tally->reasons, REASON_COUNT);
	if (tally->many_peers)
		peer->process.pid = 0;
	if (tally->peers_with_unread * 2 > tally->peers_seen) {
		peer->unread_bytes = tally->unread_bytes;
		peer->rcvlowat = tally->rcvlowat;
	}
	peer->nodelay = tally->peers_with_nodelay * 2 > tally->peers_seen;
	peer->quickack = tally->peers_with_quickack * 2 > tally->peers_seen;
}

static bool has_waits(const struct tally *tally)
{
	return tally->durations.count >= FEWEST_WAITS &&
	       tally->awaited[AWAITED_NOTHING] * 4 <= tally->durations.count;
}

bool tally_is_telling(const struct tally *tally, enum cause group)
{
	return cause_table[group].counts != COUNTS_WAITS || has_waits(tally) ||
	       tally->traffic.sndbuf;
}

enum impact tally_impact(const struct tally *tally)
{
	uint64_t us[IMPACT_COUNT] = {};

	for (enum basis basis = 0; basis < BASIS_COUNT; basis++)
		us[basis_table[basis].impact] += tally->basis_us[basis];
	return most_common(us, IMPACT_COUNT) ?: IMPACT_HARMLESS;
}

static void stalls_report(const struct tally *tally, struct finding *finding)
{
	uint64_t most = 0;

	finding->stalls = tally->durations.count;
	finding->stalled_us = tally->durations.total;
	finding->stalled_exchanges = tally->stalled_exchanges ?: 1;
	/* Any cause that is known says more than the lack of one. */
	finding->cause =
		finding->stalls ? most_common(tally->cause_us, STALL_CAUSES) : CAUSE_PACKED_STREAM;
	finding->cause_stalls = finding->stalls ? tally->cause_stalls[finding->cause] : 0;
	finding->impact = tally_impact(tally);
	for (enum basis basis = 0; basis < BASIS_COUNT; basis++) {
		if (basis_table[basis].impact != finding->impact)
			continue;
		finding->impact_stalls += tally->bases[basis];
		if (tally->basis_us[basis] > most) {
			most = tally->basis_us[basis];
			finding->basis = basis;
		}
	}
}

static void durations_report(const struct tally *tally, struct finding *finding)
{
	finding->impact = IMPACT_UNKNOWN;
	if (finding->cause < STALL_CAUSES) {
		stalls_report(tally, finding);
	} else if (has_waits(tally)) {
		finding->waits = tally->durations.count;
		finding->waited_us = tally->durations.total;
		finding->awaited = most_common(tally->awaited, AWAITED_NOTHING);
	} else {
		if (finding->cause == CAUSE_ACK_WAIT)
			finding->cause = CAUSE_SEND_BUFFER;
		return;
	}
	finding->median_us = spread_percentile(&tally->durations, 50);
	finding->p99_us = spread_percentile(&tally->durations, 99);
	finding->max_us = tally->durations.most;
	peer_report(tally, &finding->peer);
}

void tally_report(const struct tally *tally, struct finding *finding)
{
	durations_report(tally, finding);
	finding->observed = tally->observed;
	finding->upper_bounds = tally->upper_bounds;
	finding->replies_waiting = tally->replies_waiting;
	finding->released_by = most_common(tally->release_us, NP_RELEASED_COUNT);
	finding->min_rtt_us = tally->min_rtt_us;
	finding->sndbuf = MAX(tally->sndbuf, tally->traffic.sndbuf);
	finding->traffic = tally->traffic;
	finding->process = tally->process;
	memcpy(finding->pids, tally->pids, sizeof(tally->pids));
	finding->more_pids = tally->more_pids;
	if (tally->pids[1])
		finding->process.pid = 0;
	finding->service = tally->service;
	finding->many_ports = tally->many_ports;
	finding->remote = tally->remote;
	finding->local = tally->local;
	finding->first_round = tally->first_round;
	finding->back_to_back = tally->back_to_back_us * 2 > tally->durations.total;
	sites_report(&tally->sites, finding);
	finding->via = tally->via;
	finding->worst_request = delay_sums_report(tally->delays, &finding->delayed);
	finding->sender = tally->sender;
	finding->frames = tally->frames;
	finding->frame_count = tally->frame_count;
	for (size_t i = 0; i < FINDING_ROUNDS && tally->rounds[i].round; i++)
		finding->rounds[finding->round_count++] =
			(struct finding_round){ tally->rounds[i].round, tally->rounds[i].repeats };
}

/* What is kept of the records of one finding. */
#pragma once

#include "findings/sites.h"
#include "util/spread.h"

/* Zeroed, it is empty. It owns whatever it points to. */
struct tally {
	struct spread durations;
	uint64_t cause_stalls[STALL_CAUSES];
	uint64_t cause_us[STALL_CAUSES];
	uint64_t bases[BASIS_COUNT];
	uint64_t basis_us[BASIS_COUNT];
	uint64_t awaited[AWAITED_COUNT];
	uint64_t stalled_exchanges;
	uint64_t back_to_back_us;
	uint64_t observed;
	uint64_t upper_bounds;
	uint64_t replies_waiting;
	uint64_t peers_seen;
	uint64_t peers_with_nodelay;
	uint64_t peers_with_quickack;
	uint64_t peers_with_unread;
	uint32_t unread_bytes;
	uint32_t rcvlowat;
	uint64_t reasons[REASON_COUNT];
	uint64_t release_us[NP_RELEASED_COUNT];
	uint64_t ack_delays;
	uint64_t ack_delay_total_us;
	uint32_t min_rtt_us;
	uint32_t sndbuf;
	struct sites sites;
	struct np_traffic traffic;
	struct delay_sums *delays;
	struct via *via;

	struct process process;
	uint32_t pids[FINDING_PIDS];
	bool more_pids;
	struct process peer;
	bool many_peers;
	bool tunnel;
	struct endpoint service;
	bool many_ports;
	char peer_host[HOST_SIZE];
	struct endpoint remote, local;
	struct endpoint sender;
	size_t frame_count;
	uint32_t *frames; /* FINDING_FRAMES of them, once there is one */
	struct round *first_round;
	struct {
		struct round *round;
		uint64_t shape;
		uint64_t repeats;
	} rounds[FINDING_ROUNDS];
};

void tally_add_stall(struct tally *tally, const struct stall *stall, uint32_t count);
void tally_add_wait(struct tally *tally, const struct suspect *suspect, uint32_t count);
void tally_add_traffic(struct tally *tally, const struct traffic *traffic);

/* Whether there is enough to make a finding of. */
bool tally_is_telling(const struct tally *tally, enum cause group);
enum impact tally_impact(const struct tally *tally);
void tally_clear(struct tally *tally);

/* Fills in the finding's figures, processes, stacks and rounds. Its `cause` must be that of the
 * tally's group, and becomes that of the finding. */
void tally_report(const struct tally *tally, struct finding *finding);

/* Starts as NULL. There is an entry for each port at which the requests came. */
struct delay_sums;

void delay_sums_add(struct delay_sums **sums, const struct request *request);
uint64_t delay_sums_stalls(const struct delay_sums *sums);
void delay_sums_free(struct delay_sums *sums);

/* Of the port that lost most time, but for `of`. Returns its worst request, or NULL. */
const struct request *delay_sums_report(const struct delay_sums *sums, struct delayed *delayed);

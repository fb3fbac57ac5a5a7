/* A real client and server on loopback: a request in two parts, then a reply. */
#pragma once

#include "util/util.h"

#define EXCHANGE_HEADER_BYTES 4
#define EXCHANGE_BODY_BYTES 8
#define EXCHANGE_ROUNDS 10
/* Above a busy machine's scheduling delays, and below any delayed ACK. */
#define EXCHANGE_STALL_US 20000

enum variant {
	VARIANT_TWO_WRITES,
	VARIANT_NODELAY,
	VARIANT_ONE_WRITE,
	VARIANT_WRITEV,
	VARIANT_QUICKACK,
	VARIANT_COUNT,
};

/* What the client saw with no help from the probes. Its stalls lie between the two counts. */
struct measurement {
	uint16_t port; /* the server's, and no other variant's */
	unsigned int rounds;
	unsigned int held_rounds; /* the socket still had unsent bytes after EXCHANGE_STALL_US */
	unsigned int slow_rounds; /* the reply took at least that long */
	uint64_t median_us;
};

/*
 * Plays the first `count` variants, as the client of a child. For a process that then exits: it is
 * renamed, and its listeners stay open. Returns 0 or a negative errno.
 */
int exchange_play(struct measurement *measurements, size_t count);

/* Plays the first variant until it fails or the process is killed. */
void exchange_repeat(void);

/*
 * Moves this process to a network namespace of its own if it may, where no firewall rule or sysctl
 * of the host applies. Returns 0, or -ENETDOWN if there is no loopback to be had.
 */
int loopback_enter(void);

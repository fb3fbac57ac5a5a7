/* Runs the built-in exchange under the real probes, and compares the two accounts of it. */
#pragma once

#include "findings/findings.h"
#include "live/session.h"
#include "selftest/exchange.h"

#define SELFTEST_PROBLEM_SIZE 320

struct showing {
	struct measurement client;
	unsigned int stalls;
	unsigned int
		timer_stalls; /* of those, the ones where the server's timer was seen to fire */
	uint64_t stalled_us;
};

struct selftest {
	enum backend backend;
	size_t count;
	struct showing showings[VARIANT_COUNT];
	struct findings *findings; /* of the two-write exchange */
	uint64_t traced_us;
};

/*
 * Traces the first `count` variants and nothing else, with the back end and BTF of `config`. Gives
 * up the privilege to trace. Returns false after a message; selftest_free() is due either way.
 */
bool selftest_run(struct selftest *test, const struct session_config *config, size_t count);
void selftest_free(struct selftest *test);

/* True if the exchange stalled and the probes saw what its client did; else fills `problem`. */
bool selftest_passed(const struct selftest *test, char problem[SELFTEST_PROBLEM_SIZE]);

/*
 * The process that changes sockets in a trial, and puts them back.
 *
 * It is apart from the tracer so that it outlives it, however that ends, and so that it can answer
 * a new connection's first hold at once. If it is the one to die, the tracer puts them back.
 */
#pragma once

#include "live/session.h"

struct helper;

struct helper_plan {
	/* Returns the index of the trial that an offered socket belongs to, or -1 to leave it. */
	int (*choose)(void *context, const struct np_offer *offer);
	/* Hears at the end of each open socket that was not put back. */
	void (*left)(void *context, int index, const struct np_offer *offer);
	void *context;
	const uint32_t *pids; /* that it may change; ends in 0 */
	uint64_t longest_us;  /* after which it puts all back unasked */
};

/* NULL after a message. */
struct helper *helper_start(struct probe *probe, const struct helper_plan *plan);

/* Becomes readable if the helper ends before it is told to. */
int helper_fd(const struct helper *helper);

/*
 * Ends it, frees it, and fills in `sockets`, `restored` and `kept` of each trial, before it calls
 * `left`. With `keep`, the sockets stay as they are, unless it had already ended.
 */
void helper_finish(struct helper *helper, bool keep, struct trial *trials[], size_t count);

/* What a trial needs of a process before it changes any of its sockets. */
enum access { ACCESS_GRANTED, ACCESS_NO_PTRACE, ACCESS_TAKEN, ACCESS_OTHER_CLASS };

/* Keeps other trials off it, for as long as this process or a fork of it lives. */
enum access access_take(pid_t pid);

/* Says why it was not granted, and what to do. Returns whether it was. */
bool access_report(enum access access, pid_t pid);

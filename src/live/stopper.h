/*
 * Ends a trace on time, from a thread of its own, since the one that writes can be blocked for
 * ever: by a pager, a frozen ssh session or Ctrl-S.
 */
#pragma once

#include <stdatomic.h>

#include "live/probe/probe.h"

#define STOPPER_OUTPUTS 2

/* Each may be left 0. */
struct stopper_config {
	uint64_t duration_us;
	bool keeps_hangup;	      /* SIGHUP does not stop it */
	int outputs[STOPPER_OUTPUTS]; /* descriptors that can block, besides standard error */
	/* Puts things right before the program is ended. It runs on the stopper's thread. */
	void (*abandon)(void);
};

struct stopper;

/* From here on, the signals that stop a trace wait for stopper_start(). NULL after a message. */
struct stopper *stopper_new(const struct stopper_config *config);
void stopper_free(struct stopper *stopper);

/* The trace ends once all such processes have. Returns false after a message. */
bool stopper_follow(struct stopper *stopper, pid_t pid);

/*
 * Call it once privileges are dropped, which the thread would otherwise keep. When the trace is to
 * end, the probes are detached and the returned descriptor, -1 after a message, becomes readable.
 * If a signal then finds the output blocked, `command` is asked to end and the program exits,
 * saying that the stalls after
 * `*written` are missing.
 */
int stopper_start(struct stopper *stopper, struct probe *probe, pid_t command,
		  const atomic_uint_least64_t *written);

/* The signal that ended the trace, or 0. */
int stopper_signal(const struct stopper *stopper);

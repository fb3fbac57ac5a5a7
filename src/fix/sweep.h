/* The sockets of a rule that are open already, in every network namespace. */
#ifndef NP_FIX_SWEEP_H
#define NP_FIX_SWEEP_H

#include "fix/rule.h"
#include "os/foreign.h"

struct swept {
	const struct rule *rule;
	const struct tcp_entry *socket;
	struct process process;
	int copy; /* of its descriptor; a negative errno if that was refused */
};

/* Visits each once, with the first rule that matches it. Listeners are among them. */
void sweep(const struct rules *rules, void (*visit)(void *context, const struct swept *swept),
	   void *context);

#endif

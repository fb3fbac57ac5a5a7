/* The open sockets that have a rule's port at either end, in every network namespace. */
#pragma once

#include "fix/rule.h"
#include "os/foreign.h"

struct swept {
	const struct rule *rule; /* at first, one that has its port */
	const struct tcp_entry *socket;
	struct process process;
	int copy; /* of its descriptor; a negative errno if that was refused */
};

/* Returns false to be shown the socket again, with the next process that has it. */
typedef bool swept_fn(void *context, struct swept *swept);

void sweep(const struct rules *rules, swept_fn *visit, void *context);

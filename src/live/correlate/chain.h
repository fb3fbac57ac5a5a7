/* Which process first called which, and so how each was reached from the traced one. */
#pragma once

#include "record/model.h"

/* Starts as NULL. */
struct chain;

void chain_add(struct chain **chain, const struct np_hop_event *event);
void chain_share(struct chain *chain, uint32_t pid);
void chain_free(struct chain **chain);

/* Fills in the way to a process, and returns it. */
const struct via *chain_via(const struct chain *chain, const struct process *process,
			    struct via *via);

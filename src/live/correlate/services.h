/* What is known of each service besides stalls: how slow it is, who serves it, and where. */
#pragma once

#include "live/correlate/emit.h"

/* Starts as NULL. */
struct services;

void services_add_traffic(struct services **table, const struct np_traffic_event *event);
void services_add_wait(struct services **table, const struct np_wait_event *event);
void services_add_sample(struct services **table, const struct np_exchange_event *event);
void services_add_hop(struct services **table, const struct np_hop_event *event);

/* Sends those that have something to tell, unless `emitter` is NULL, and empties the table. */
void services_flush(struct services **table, const struct emitter *emitter, bool counts_are_whole);

/* What the correlator adds up besides stalls, each in a file here. All start as NULL. */
#pragma once

#include "live/correlate/emit.h"

/* Adds up the exchanges of connections as they end, so that each needs no record of its own. */
struct activities;

void activities_add(struct activities **table, const struct emitter *emitter,
		    const struct np_traffic_event *event);

/* Sends a record for each process and service, unless `emitter` is NULL, and empties the table. */
void activities_flush(struct activities **table, const struct emitter *emitter);

/* Gives each delayed request the stalls that its thread waited for. Ends with free(). */
struct charges;

/* A stall with NP_HOLD_CHARGED. */
void charges_add(struct charges **charges, const struct np_hold_event *event, enum cause cause,
		 enum impact impact);

/* Sends a record for each service that the request waited for. Its stalls must have been added. */
void charges_settle(const struct charges *charges, const struct emitter *emitter,
		    const struct np_exchange_event *event);

/* What is known of each service besides stalls: how slow it is, who serves it, and where. */
struct services;

void services_add_traffic(struct services **table, const struct np_traffic_event *event);
void services_add_wait(struct services **table, const struct np_wait_event *event);
void services_add_sample(struct services **table, const struct np_exchange_event *event);
void services_add_hop(struct services **table, const struct np_hop_event *event);

/* Sends those that have something to tell, unless `emitter` is NULL, and empties the table. */
void services_flush(struct services **table, const struct emitter *emitter, bool counts_are_whole);

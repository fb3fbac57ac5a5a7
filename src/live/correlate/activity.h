/* Adds up the exchanges of connections as they end, so that each needs no record of its own. */
#pragma once

#include "live/correlate/emit.h"

/* Starts as NULL. */
struct activities;

void activities_add(struct activities **table, const struct emitter *emitter,
		    const struct np_traffic_event *event);

/* Sends a record for each process and service, unless `emitter` is NULL, and empties the table. */
void activities_flush(struct activities **table, const struct emitter *emitter);

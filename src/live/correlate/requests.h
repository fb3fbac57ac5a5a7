/* Gives each delayed request the stalls that its thread waited for. */
#pragma once

#include "live/correlate/emit.h"

/* Starts as NULL, and ends with free(). */
struct charges;

/* A stall with NP_HOLD_CHARGED. */
void charges_add(struct charges **charges, const struct np_hold_event *event, enum cause cause,
		 enum impact impact);

/* Sends a record for each service that the request waited for. Its stalls must have been added. */
void charges_settle(const struct charges *charges, const struct emitter *emitter,
		    const struct np_exchange_event *event);

/* From the kernel's events to records: adds identity and stacks, and drives the correlator. */
#pragma once

#include "live/probe/probe.h"
#include "record/stream.h"

struct pipeline;

struct pipeline *pipeline_new(struct probe *probe, const struct probe_config *config,
			      struct sink *sink);
void pipeline_free(struct pipeline *pipeline);

/* Fills in who uses an offered socket. `workload` is the storage that the process may point to. */
void pipeline_identify(const struct pipeline *pipeline, const struct np_offer *offer,
		       struct exchange *exchange, struct workload *workload);

enum pipeline_state {
	PIPELINE_IDLE,
	PIPELINE_ACTIVE,    /* there were events, or records are waiting for some */
	PIPELINE_EXPECTING, /* an interpreter is starting, and must be known before it writes */
	PIPELINE_BEHIND,    /* more events are ready now */
};

/* Handles one batch of events. */
enum pipeline_state pipeline_pump(struct pipeline *pipeline);

/* Begins or ends a spell if it is time to. Returns in how long to ask again; 0 for no need. */
uint64_t pipeline_tend_spell(struct pipeline *pipeline);

/* Detaches the probes, and sends every record that is left. Returns the exchanges in scope. */
uint64_t pipeline_finish(struct pipeline *pipeline);

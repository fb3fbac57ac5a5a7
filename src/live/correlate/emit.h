/* Makes records of the events that the correlator has gathered, and sends them to its sink. */
#pragma once

#include <uthash.h>

#include "live/correlate/timeline.h"
#include "live/correlate/verdict.h"
#include "record/stream.h"

struct correlator_config {
	struct kernel_traits kernel;
	uint64_t min_us;
	bool explain;
	bool times_services;
	struct sink *sink;
	/* May be NULL. */
	bool (*find_workload)(void *context, const uint32_t cgroup[NP_HIERARCHIES],
			      struct workload *workload);
	void *context;
};

/* A position in a connection's byte stream, as its sender names it. */
struct position {
	struct np_conn_id id;
	uint32_t seq;
};

/* All that is heard of one position: from the sender, the receiver or both. */
struct incident {
	struct position position;
	bool has_hold;
	bool has_resume;
	bool has_reader;
	bool is_replaced; /* by a later hold of the same bytes, which gets what is heard next */
	bool relayed;	  /* the sender had just read what a delayed ACK kept from it in turn */
	enum cause cause;
	enum impact impact;
	uint64_t read_ns;
	struct sequels sequels;
	struct np_hold_event hold;
	struct np_resume_event resume;
	struct np_process reader;
	struct round *round;
	struct round *first_round;
	UT_hash_handle hh;
};

struct emitter {
	struct correlator_config config;
	int64_t epoch_ns;
	struct timelines *timelines;
	struct chain *chain;
};

void emit_record(const struct emitter *emitter, struct record *record, uint64_t time_ns);

/* Leaves its verdict in the incident. */
void emit_stall(const struct emitter *emitter, struct incident *incident, struct habits *habits,
		const struct stack *stack, const struct stack *previous_stack);

/* For a timer with no stall to match it. Most are worth no record. */
void emit_suspect(const struct emitter *emitter, const struct incident *incident);

void emit_mode(const struct emitter *emitter, const struct np_step_event *step,
	       const struct ack_change *change);
void emit_traffic(const struct emitter *emitter, const struct np_traffic_event *event);
void emit_exchange(const struct emitter *emitter, const struct np_exchange_event *event);
void emit_wait(const struct emitter *emitter, const struct np_wait_event *event);

/* `request` has its stalls, and gets the rest from the event. */
void emit_request(const struct emitter *emitter, const struct np_exchange_event *event,
		  const struct request *request, bool by_call);

/* Who uses a socket. `workload` is the storage that the process may point to. */
void emit_identify(const struct emitter *emitter, const struct np_process *raw,
		   struct process *process, struct workload *workload);
struct connection connection_of(const struct np_tuple *tuple, struct np_conn_id id);

/* `event` is that of one of the connections, with the exchanges of them all. */
void emit_activity(const struct emitter *emitter, const struct np_traffic_event *event,
		   uint64_t connections);

/* Starts as NULL. */
struct chain;

void chain_add(struct chain **chain, const struct np_hop_event *event);
void chain_share(struct chain *chain, uint32_t pid);
void chain_free(struct chain **chain);

/* Fills in the way to a process, and returns it. */
const struct via *chain_via(const struct chain *chain, const struct process *process,
			    struct via *via);

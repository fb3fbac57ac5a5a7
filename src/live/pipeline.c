#include "live/pipeline.h"

#include "live/census.h"
#include "live/correlate/correlate.h"
#include "live/spell.h"
#include "os/procfs.h"
#include "stack/interpreter.h"
#include "stack/unwind.h"
#include "workload/workload.h"

struct pipeline {
	struct sink front; /* between the correlator and the caller's sink */
	struct spell spell;
	struct probe *probe;
	const struct scope *scope;
	struct correlator *correlator;
	struct workloads *workloads;
	struct unwinder *unwinder;
	uint64_t latest_ns; /* of any event; 0 if this batch had none */
};

static bool find_workload(void *context, const uint32_t cgroup[NP_HIERARCHIES],
			  struct workload *workload)
{
	struct pipeline *pipeline = context;

	for (enum np_hierarchy hierarchy = 0; hierarchy < NP_HIERARCHIES; hierarchy++)
		if (cgroup[hierarchy] &&
		    !workloads_know(pipeline->workloads, hierarchy, cgroup[hierarchy]))
			probe_forget_cgroup(pipeline->probe, hierarchy, cgroup[hierarchy]);
	return workloads_find(pipeline->workloads, cgroup, workload);
}

static void on_runtime(void *probe, const struct np_image *image, const struct np_runtime *runtime)
{
	probe_set_runtime(probe, image, runtime);
}

/* One that is missed here is found at its first hold, which then has no stack. */
static void meet_interpreter(pid_t pid, void *context)
{
	const struct pipeline *pipeline = context;
	char name[NAME_SIZE];

	if (interpreter_is_named(procfs_exe(pid, name)) && census_has(pipeline->scope, pid))
		unwinder_meet(pipeline->unwinder, pid);
}

/* The kernel side has applied all of the scope but its network namespace. */
static void expect_interpreter(const struct pipeline *pipeline, pid_t pid)
{
	if (census_has(&(struct scope){ .netns = pipeline->scope->netns }, pid))
		unwinder_expect(pipeline->unwinder, pid);
}

static void front_put(struct sink *front, const struct record *record)
{
	struct pipeline *pipeline = container_of(front, struct pipeline, front);

	if (record->type == RECORD_STALL &&
	    spell_weigh(&pipeline->spell, &record->stall, clock_ns(CLOCK_MONOTONIC)))
		probe_trust_stream(pipeline->probe, record->stall.connection.id);
	sink_pass(front, record);
}

struct pipeline *pipeline_new(struct probe *probe, const struct probe_config *config,
			      struct sink *sink)
{
	struct pipeline *pipeline = xalloc(sizeof(*pipeline));
	struct correlator_config settings = {
		.kernel = { .tick_us = probe_tick_us(),
			    .function_probes = probe_backend(probe) != BACKEND_TRACEPOINT },
		.min_us = config->min_us,
		.explain = config->explain,
		.times_services = features_derive(config).requests,
		.sink = probe_has_sentinels(probe) ? &pipeline->front : sink,
		.find_workload = find_workload,
		.context = pipeline,
	};

	pipeline->front = (struct sink){ .put = front_put, .next = sink };
	pipeline->spell.linger_ns = NS(config->linger_us);
	pipeline->probe = probe;
	pipeline->scope = &config->scope;
	pipeline->correlator = correlator_new(&settings);
	pipeline->workloads = workloads_new("/var/log");
	if (config->stack) {
		pipeline->unwinder = unwinder_new(on_runtime, probe);
		procfs_each_process(meet_interpreter, pipeline);
		for (size_t i = 0; i < config->scope.pid_count - !!config->command; i++)
			unwinder_meet(pipeline->unwinder, config->scope.pids[i]);
	}
	return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
	correlator_free(pipeline->correlator);
	workloads_free(pipeline->workloads);
	if (pipeline->unwinder)
		unwinder_free(pipeline->unwinder);
	free(pipeline);
}

void pipeline_identify(const struct pipeline *pipeline, const struct np_offer *offer,
		       struct exchange *exchange, struct workload *workload)
{
	exchange->connection = connection_of(&offer->tuple, offer->id);
	emit_identify(correlator_emitter(pipeline->correlator), &offer->writer, &exchange->process,
		      workload);
}

static void on_event(void *context, const struct np_header *event)
{
	struct pipeline *pipeline = context;
	const struct np_stack_event *sample = (const void *)event;
	const struct np_hop_event *hop = (const void *)event;
	char name[NAME_SIZE];

	pipeline->latest_ns = MAX(pipeline->latest_ns, event->time_ns);
	spell_hear(&pipeline->spell, event);
	if (pipeline->unwinder &&
	    (event->type == NP_EVENT_HOP || event->type == NP_EVENT_UNIX_HOP) &&
	    interpreter_is_named(procfs_exe((pid_t)hop->callee_pid, name)))
		unwinder_meet(pipeline->unwinder, hop->callee_pid);
	if (event->type == NP_EVENT_CGROUP)
		workloads_learn(pipeline->workloads, (const void *)event);
	else if (event->type == NP_EVENT_EXEC)
		expect_interpreter(pipeline, (pid_t)event->seq);
	else if (event->type == NP_EVENT_STACK)
		correlator_add_stack(pipeline->correlator, event, sample->call.previous,
				     unwinder_unwind(pipeline->unwinder, sample));
	else
		correlator_add(pipeline->correlator, event);
}

/* Read anew for each batch, since the wall clock can be stepped. */
static uint64_t clocks_read(struct pipeline *pipeline)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	correlator_set_epoch(pipeline->correlator, (int64_t)(clock_ns(CLOCK_REALTIME) - now));
	return now;
}

enum pipeline_state pipeline_pump(struct pipeline *pipeline)
{
	uint64_t now = clocks_read(pipeline);
	bool behind, waiting;

	pipeline->latest_ns = 0;
	behind = probe_drain(pipeline->probe, on_event, pipeline);
	/* While behind, what a record waits for may still be in the buffer: go by event time. */
	waiting = correlator_advance(pipeline->correlator, behind ? pipeline->latest_ns : now);
	if (behind)
		return PIPELINE_BEHIND;
	if (pipeline->unwinder && unwinder_poll(pipeline->unwinder))
		return PIPELINE_EXPECTING;
	return waiting || pipeline->latest_ns ? PIPELINE_ACTIVE : PIPELINE_IDLE;
}

uint64_t pipeline_tend_spell(struct pipeline *pipeline)
{
	int64_t left_ns = (int64_t)(pipeline->spell.until_ns - clock_ns(CLOCK_MONOTONIC));

	probe_set_spell(pipeline->probe, left_ns > 0);
	return left_ns > 0 ? left_ns / 1000 + 1 : 0;
}

uint64_t pipeline_finish(struct pipeline *pipeline)
{
	struct probe_health health;

	clocks_read(pipeline);
	probe_finish(pipeline->probe, on_event, pipeline);
	probe_health(pipeline->probe, &health);
	/* A denominator that is too low would be worse than none. */
	return correlator_finish(pipeline->correlator, !health.unfollowed && !health.lost_buffer);
}

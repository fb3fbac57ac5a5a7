#include "live/probe/config.h"

const char *const backend_names[BACKEND_COUNT] = {
	[BACKEND_AUTO] = "auto",
	[BACKEND_FENTRY] = "fentry",
	[BACKEND_KPROBE] = "kprobe",
	[BACKEND_TRACEPOINT] = "tracepoint",
};

struct np_features features_derive(const struct probe_config *config)
{
	const struct scope *scope = &config->scope;
	bool selects_processes = scope->pid_count || scope->selects.comm_count || scope->cgroup;

	return (struct np_features){
		.explain = config->explain,
		.stack = config->stack,
		.trial = config->trial,
		/* A softirq can't tell whether a scope of processes selects a socket. */
		.sentinels = config->detail == DETAIL_AUTO && !selects_processes,
		/* The agent pays for nothing that healthy sockets would run. */
		.dozes = config->agent,
		.counts = !config->agent,
		.waits = !config->agent,
		.options = !config->agent,
		.connects = !config->agent,
		.calls = !config->agent && selects_processes,
		.requests = !config->agent && selects_processes,
	};
}

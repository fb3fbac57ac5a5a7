/* What the probes are asked to do, and which hooks and features follow from that. */
#pragma once

#include "control.h"
#include "util/util.h"

#define SCOPE_PIDS 256
#define PROBE_PROBLEM_SIZE 768

enum backend { BACKEND_AUTO, BACKEND_FENTRY, BACKEND_KPROBE, BACKEND_TRACEPOINT, BACKEND_COUNT };

extern const char *const backend_names[BACKEND_COUNT];

enum detail { DETAIL_UNSET, DETAIL_AUTO, DETAIL_ALWAYS };

struct scope {
	pid_t pids[SCOPE_PIDS];
	size_t pid_count;
	const char *cgroup;
	const char *netns;
	struct np_selection selects;
};

struct probe_config {
	struct scope scope;
	enum backend backend;
	uint64_t min_us;
	bool explain;
	bool stack;
	bool trial;
	bool agent;	    /* a run without end, which counts nothing on healthy sockets */
	enum detail detail; /* of an agent, as is the next */
	uint64_t linger_us;
	char **command; /* NULL, or the COMMAND, whose process is the scope's last */
	uint32_t buffer_bytes;
	uint32_t max_sockets; /* 0 for the default, which depends on the features */
	const char *btf_path;
};

struct np_features features_derive(const struct probe_config *config);

/* Fills in `problem` and returns false. */
#define problem_set(problem, ...)                                                                  \
	(*(problem) = '\0', !text_append(problem, PROBE_PROBLEM_SIZE, __VA_ARGS__))

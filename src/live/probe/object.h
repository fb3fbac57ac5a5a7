/* One back end's BPF object, in the same shape whichever skeleton it came from. */
#ifndef NP_LIVE_PROBE_OBJECT_H
#define NP_LIVE_PROBE_OBJECT_H

#include <bpf/libbpf.h>

#include "live/probe/config.h"

/*
 * In the order of attaching. Whatever ends a hold comes before what starts one, and a return probe
 * before its entry probe, so that nothing is begun that can't be finished.
 */
enum program {
	PROGRAM_DESTROY,
	PROGRAM_FORK,
	PROGRAM_EXEC,
	PROGRAM_STATE,
	PROGRAM_RETRANSMIT,
	PROGRAM_TIMER,
	PROGRAM_PROBE_TIMER,
	PROGRAM_DEPARTURE,
	PROGRAM_DEPARTURE6,
	PROGRAM_ARRIVAL,
	PROGRAM_READ,
	PROGRAM_XMIT,
	PROGRAM_WAKEUP,
	PROGRAM_OPTION,
	PROGRAM_SYSCALL, /* stands in for the one before */
	PROGRAM_OPTION_READ,
	PROGRAM_PREPARE,
	PROGRAM_ACCEPT,
	PROGRAM_SENDMSG,
	PROGRAM_WRITE,
	PROGRAM_WRITE_IN,
	PROGRAM_COUNT,
};

/* clang-format off */
#define SHARED_MAPS(X) \
	X(events) X(counters) X(bss) X(sockets) X(states) X(free_indexes) X(expiries) X(claims) \
	X(targets) X(unclaimed) X(cgroups_named) X(notes) X(presences) X(notebooks) X(samples) \
	X(runtimes) X(meters) X(offered) X(offers) X(known_streams) X(servings) X(waits) \
	X(unclaimed_waits) X(listeners)
/* clang-format on */
#define MAP_MEMBER(name) struct bpf_map *name;

/* The runs that the kernel skipped, on whatever socket. */
struct skips {
	uint64_t writes, others;
};

struct object {
	const struct probe_config *config;
	struct np_config settings;
	enum backend backend;

	void *skeleton_holder;
	struct bpf_object_skeleton *skeleton;
	struct bpf_program *programs[PROGRAM_COUNT]; /* NULL where the back end has none */
	struct bpf_program *flush, *settle, *is_open,
		*indexes; /* which are run, and never attached */
	struct {
		SHARED_MAPS(MAP_MEMBER)
	} maps;
	volatile struct np_shared *shared; /* mapped to the same address once it is loaded */

	struct bpf_link *links[PROGRAM_COUNT];
	uint32_t waiting; /* a bit for each that is loaded, and attached only on demand */
	struct skips missed_by_links; /* those that have been detached */
	char missing[PROBE_PROBLEM_SIZE];
};

/* Opens the back end's skeleton and sizes its maps. Returns 0 or a negative errno. */
int object_open(struct object *object);
void object_close(struct object *object);

/* Runs one of the programs that are never attached, and returns its result or an error. */
int object_run(const struct bpf_program *program, uint64_t first, uint64_t second);

#endif
